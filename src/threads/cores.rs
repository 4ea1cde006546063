//! How many threads suit a device whose cores differ in speed.

use std::num::NonZero;

/// A core counts as fast from this share of the fastest one's capacity, or else of its clock. Clocks understate the
/// gap, because the small cores also do less in each cycle.
const FAST_BY_CAPACITY: f64 = 0.5;
const FAST_BY_CLOCK: f64 = 0.7;

/// One thread for each fast core that the process may use.
pub(crate) fn fast_cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, NonZero::get);
    #[cfg(target_vendor = "apple")]
    if let Some(fast) = performance_cores() {
        return fast.get().min(allowed);
    }
    count_fast(&read_all("cpu_capacity"), &read_all("cpufreq/cpuinfo_max_freq"))
        .map_or(allowed, |fast| fast.min(allowed))
}

/// Apple's systems name their kinds of core from iOS 15 and macOS 12, the fastest first.
#[cfg(target_vendor = "apple")]
#[allow(unsafe_code)]
fn performance_cores() -> Option<NonZero<usize>> {
    let name = c"hw.perflevel0.logicalcpu";
    let mut count = 0u32;
    let mut len = size_of::<u32>();
    // SAFETY: the call writes at most `len` bytes, and none if it fails.
    unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut count).cast(), &mut len, std::ptr::null_mut(), 0) };
    NonZero::new(count as usize)
}

/// A number that Linux and Android give for each core; empty elsewhere.
fn read_all(file: &str) -> Vec<u32> {
    let read = |core: usize| std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{core}/{file}")).ok();
    (0..).map_while(|core| read(core)?.trim().parse().ok()).collect()
}

fn count_fast(capacities: &[u32], clocks: &[u32]) -> Option<usize> {
    let (speeds, share) = if capacities.is_empty() { (clocks, FAST_BY_CLOCK) } else { (capacities, FAST_BY_CAPACITY) };
    let fastest = f64::from(*speeds.iter().max()?);
    Some(speeds.iter().filter(|&&speed| f64::from(speed) >= share * fastest).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clusters(clusters: &[(usize, u32)]) -> Vec<u32> {
        clusters.iter().flat_map(|&(count, speed)| vec![speed; count]).collect()
    }

    #[test]
    fn small_cores_are_left_out_by_their_clocks() {
        let chips: [(_, &[_], _); 5] = [
            ("Snapdragon 625", &[(8, 2016)], 8),
            ("Snapdragon 888", &[(4, 1804), (3, 2419), (1, 2841)], 4),
            ("Snapdragon 8 Gen 2", &[(3, 2016), (4, 2803), (1, 3187)], 5),
            ("Snapdragon 8 Elite", &[(6, 3532), (2, 4320)], 8),
            ("Tensor", &[(4, 1803), (2, 2253), (2, 2802)], 4),
        ];
        for (chip, clocks, fast) in chips {
            assert_eq!(count_fast(&[], &clusters(clocks)), Some(fast), "{chip}");
        }
    }

    #[test]
    fn capacities_tell_apart_cores_whose_clocks_are_alike() {
        assert_eq!(count_fast(&clusters(&[(6, 380), (2, 1024)]), &clusters(&[(6, 1800), (2, 2000)])), Some(2));
        assert_eq!(count_fast(&[], &[]), None);
    }
}
