//! Chooses the next token from the logits.

use crate::error::{Result, ensure};

/// How a token is chosen. The default takes the likeliest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sampling {
    /// Zero takes the likeliest.
    pub temperature: f32,
    /// Zero for no limit.
    pub top_k: usize,
    pub top_p: f32,
    pub repetition_penalty: f32,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 0.0, top_k: 0, top_p: 1.0, repetition_penalty: 1.0 }
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    id: u32,
    /// The logit, and later a weight in proportion to the probability.
    score: f32,
}

pub(super) struct Sampler {
    sampling: Sampling,
    seed: u64,
    random: fastrand::Rng,
    candidates: Vec<Candidate>,
}

impl Sampler {
    pub fn new(sampling: Sampling, seed: u64) -> Result<Self> {
        let Sampling { temperature, top_p, repetition_penalty: penalty, .. } = sampling;
        let is_temperature = temperature >= 0.0 && temperature.is_finite();
        ensure!(is_temperature, InvalidArgument, "the temperature must be zero or more, got {temperature}");
        ensure!(top_p > 0.0 && top_p <= 1.0, InvalidArgument, "top-p must be above 0 and at most 1, got {top_p}");
        ensure!(
            penalty > 0.0 && penalty.is_finite(),
            InvalidArgument,
            "the repetition penalty must be above 0, got {penalty}"
        );
        Ok(Self { sampling, seed, random: fastrand::Rng::with_seed(seed), candidates: Vec::new() })
    }

    /// Starts the same random choices again.
    pub fn reset(&mut self) {
        self.random.seed(self.seed);
    }

    /// `earlier` are the tokens so far. The logits are changed.
    pub fn choose(&mut self, logits: &mut [f32], earlier: &[u32]) -> Result<u32> {
        self.penalize(logits, earlier);
        let best = logits.iter().fold(f32::NEG_INFINITY, |best, &logit| if logit > best { logit } else { best });
        let has_nan = logits.iter().fold(false, |has_nan, logit| has_nan | logit.is_nan());
        ensure!(best.is_finite() && !has_nan, InvalidValue, "the model gave logits that are not finite");
        if self.sampling.temperature == 0.0 {
            return Ok(logits.iter().position(|&logit| logit == best).unwrap_or(0) as u32);
        }
        self.weigh(logits, best);
        let total = self.keep_nucleus();
        let mut remaining = self.random.f64() * total;
        let chosen = self.candidates.iter().find(|candidate| {
            remaining -= f64::from(candidate.score);
            remaining < 0.0
        });
        Ok(chosen.unwrap_or(&self.candidates[0]).id)
    }

    /// Makes each token that has occurred less likely, once.
    fn penalize(&mut self, logits: &mut [f32], earlier: &[u32]) {
        let penalty = self.sampling.repetition_penalty;
        if penalty == 1.0 {
            return;
        }
        self.candidates.clear();
        self.candidates
            .extend(earlier.iter().filter_map(|&id| Some(Candidate { id, score: *logits.get(id as usize)? })));
        for &Candidate { id, score } in &self.candidates {
            logits[id as usize] = if score > 0.0 { score / penalty } else { score * penalty };
        }
    }

    /// Makes the candidates the top k, with their weights, the likeliest first if either limit is set.
    fn weigh(&mut self, logits: &[f32], best: f32) {
        /// A token that is less likely than the best by this power of e is never chosen in practice.
        const NEGLIGIBLE: f32 = -30.0;
        let Sampling { temperature, top_k, top_p, .. } = self.sampling;
        let scaled = (0..).zip(logits).map(|(id, logit)| Candidate { id, score: (logit - best) / temperature });
        self.candidates.clear();
        self.candidates.extend(scaled.filter(|candidate| candidate.score > NEGLIGIBLE));
        let likeliest_first = |a: &Candidate, b: &Candidate| b.score.total_cmp(&a.score).then(a.id.cmp(&b.id));
        if (1..self.candidates.len()).contains(&top_k) {
            self.candidates.select_nth_unstable_by(top_k, likeliest_first);
            self.candidates.truncate(top_k);
        }
        if top_k > 0 || top_p < 1.0 {
            self.candidates.sort_unstable_by(likeliest_first);
        }
        self.candidates.iter_mut().for_each(|candidate| candidate.score = libm::expf(candidate.score));
    }

    /// Keeps the fewest candidates that have top-p of the weight, and gives their weight.
    fn keep_nucleus(&mut self) -> f64 {
        let total: f64 = self.candidates.iter().map(|candidate| f64::from(candidate.score)).sum();
        let wanted = total * f64::from(self.sampling.top_p);
        let mut kept = 0.0;
        let last = self.candidates.iter().position(|candidate| {
            kept += f64::from(candidate.score);
            kept >= wanted
        });
        self.candidates.truncate(last.map_or(usize::MAX, |last| last + 1));
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each token is chosen, where their probabilities are 0.1, 0.4, 0.2 and 0.3.
    fn assert_shares(sampling: Sampling, earlier: &[u32], expected: [f32; 4]) {
        const DRAWS: usize = 10_000;
        let mut sampler = Sampler::new(sampling, 1).unwrap();
        let mut shares = [0.0; 4];
        for _ in 0..DRAWS {
            let mut logits = [0.1f32, 0.4, 0.2, 0.3].map(f32::ln);
            shares[sampler.choose(&mut logits, earlier).unwrap() as usize] += 1.0 / DRAWS as f32;
        }
        let is_near =
            |(share, expected): (&f32, f32)| (share - expected).abs() < 0.02 && (expected > 0.0 || *share == 0.0);
        assert!(shares.iter().zip(expected).all(is_near), "{sampling:?} gave {shares:?}");
    }

    #[test]
    fn each_setting_gives_its_distribution() {
        let plain = Sampling { temperature: 1.0, ..Sampling::default() };
        assert_shares(Sampling::default(), &[], [0.0, 1.0, 0.0, 0.0]);
        assert_shares(plain, &[], [0.1, 0.4, 0.2, 0.3]);
        assert_shares(Sampling { temperature: 0.5, ..plain }, &[], [1.0, 16.0, 4.0, 9.0].map(|weight| weight / 30.0));
        assert_shares(Sampling { top_k: 2, ..plain }, &[], [0.0, 4.0 / 7.0, 0.0, 3.0 / 7.0]);
        assert_shares(Sampling { top_p: 0.75, ..plain }, &[], [0.0, 4.0 / 9.0, 2.0 / 9.0, 3.0 / 9.0]);
        let penalized = Sampling { repetition_penalty: 2.0, ..plain };
        assert_shares(penalized, &[1, 1, 9], [0.1, 0.16, 0.2, 0.3].map(|weight| weight / 0.76));
    }

    #[test]
    fn logits_that_are_not_numbers_are_an_error() {
        let mut sampler = Sampler::new(Sampling::default(), 1).unwrap();
        assert!(sampler.choose(&mut [0.0, f32::NAN], &[]).is_err());
        assert!(sampler.choose(&mut [f32::NEG_INFINITY], &[]).is_err());
    }
}
