//! Timing for the benchmarks. Interference from other processes only adds time, so every function
//! reports the minimum over its runs.

use std::time::Instant;

/// Short calls are batched up to this duration, far above the clock's resolution.
const BATCH_SECONDS: f64 = 2e-4;
/// Lower bound on a measured batch, which keeps the next batch's call count finite.
const MIN_BATCH_SECONDS: f64 = 1e-8;

/// Returns the minimum seconds per call of each workload. The workloads run in round-robin order
/// for about `budget_seconds` in total, so that background load affects all of them equally.
pub fn time_interleaved<const N: usize>(
    budget_seconds: f64,
    mut workloads: [&mut dyn FnMut(); N],
) -> [f64; N] {
    let start = Instant::now();
    let mut min_seconds = [f64::INFINITY; N];
    while min_seconds.contains(&f64::INFINITY) || start.elapsed().as_secs_f64() < budget_seconds {
        for (min_seconds, workload) in min_seconds.iter_mut().zip(&mut workloads) {
            let call_count = ((BATCH_SECONDS / *min_seconds) as usize).max(1);
            let batch_start = Instant::now();
            (0..call_count).for_each(|_| workload());
            let batch_seconds = batch_start.elapsed().as_secs_f64().max(MIN_BATCH_SECONDS);
            *min_seconds = min_seconds.min(batch_seconds / call_count as f64);
        }
    }
    min_seconds
}

/// Returns the minimum seconds per call of `workload`, over about `budget_seconds`.
pub fn time_fastest<R>(budget_seconds: f64, mut workload: impl FnMut() -> R) -> f64 {
    time_interleaved(budget_seconds, [&mut || drop(std::hint::black_box(workload()))])[0]
}

fn build_pool(thread_count: usize) -> rayon::ThreadPool {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build();
    pool.expect("failed to start the thread pool")
}

/// Runs `workload` in a rayon pool of `thread_count` threads.
pub fn with_threads<R: Send>(thread_count: usize, workload: impl FnOnce() -> R + Send) -> R {
    build_pool(thread_count).install(workload)
}

/// Returns "A of B". A is the speedup of `workload` on two threads over one. B is the machine's
/// upper bound on it: the throughput gain from running two independent copies concurrently.
pub fn measure_two_thread_speedup(budget_seconds: f64, workload: impl Fn() + Sync) -> String {
    let [first_pool, second_pool, two_thread_pool] = [1, 1, 2].map(build_pool);
    let mut run_serial = || first_pool.install(&workload);
    let mut run_parallel = || two_thread_pool.install(&workload);
    let mut run_two_copies = || {
        second_pool.in_place_scope(|scope| {
            scope.spawn(|_| workload());
            first_pool.install(&workload);
        });
    };
    let [serial, parallel, two_copies] =
        time_interleaved(budget_seconds, [&mut run_serial, &mut run_parallel, &mut run_two_copies]);
    format!("{:.2} of {:.2}", serial / parallel, 2.0 * serial / two_copies)
}

/// The geometric mean of positive `ratios`.
pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}
