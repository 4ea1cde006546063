//! Where to cut a long sound, so that no word is cut.

/// The stretch whose loudness is measured: longer than the gaps within a word, and shorter than a pause.
const STRETCHES_PER_SECOND: usize = 5;
/// Each stretch starts this part of one after the last.
const STEPS_PER_STRETCH: usize = 4;

/// The least step of a 16-bit sample.
const SILENCE: f32 = 1.0 / 32768.0;

/// The length of a sound's first part: all of it if that is `longest` or less, and else up to the quietest moment in the
/// second half of that.
pub(super) fn first_part(samples: &[f32], longest: usize, rate: usize) -> usize {
    if samples.len() <= longest {
        return samples.len();
    }
    let stretch = rate / STRETCHES_PER_SECOND;
    let energy = |start: usize| samples[start..][..stretch].iter().map(|sample| sample * sample).sum::<f32>();
    let starts = (longest / 2..longest.saturating_sub(stretch)).rev().step_by(stretch / STEPS_PER_STRETCH);
    let quietest = starts.map(|start| (energy(start), start)).min_by(|a, b| a.0.total_cmp(&b.0));
    quietest.map_or(longest, |(_, start)| start + stretch / 2)
}

/// Whisper makes up words for such a sound.
pub(super) fn is_silent(samples: &[f32]) -> bool {
    samples.iter().all(|sample| sample.abs() <= SILENCE)
}
