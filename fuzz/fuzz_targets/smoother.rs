//! On any log the smoother finishes within its step limit, keeps the readings, and gives finite
//! estimates within the domain, whatever its workspace held.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use thinrank::host::Matrix;
use thinrank::stream::smoother::{Period, Settings, Shape, Smoother};
use thinrank::{Domain, Random, Solver, Status, Workspace};

#[derive(Arbitrary, Debug)]
struct Case {
    rows: u8,
    channels: u8,
    /// The log is a tone of this period plus noise, times `gain` plus `offset`.
    tone_period: u8,
    noise: u8,
    gain: f32,
    offset: f32,
    /// Bit `i` removes the cells whose index is `i` modulo 64.
    loss_pattern: u64,
    period: Option<u8>,
    domain: Option<(f32, Option<f32>)>,
    denoise: bool,
    /// Cells to overwrite, by index.
    overwrites: Vec<(u16, f32)>,
}

fn generate_log(case: &Case) -> Matrix<f32> {
    let (rows, channels) = (1 + usize::from(case.rows), 1 + usize::from(case.channels) % 6);
    let mut random = Random::new(case.loss_pattern);
    let generate_cell = |row: usize, channel: usize| {
        let phase = std::f32::consts::TAU * row as f32 / (1.0 + f32::from(case.tone_period));
        let noise = f32::from(case.noise) / 128.0 * random.normal::<f32>();
        let is_lost = case.loss_pattern >> ((row * channels + channel) % 64) & 1 == 1;
        let value = (phase + channel as f32).sin() + noise;
        if is_lost { f32::NAN } else { value * case.gain + case.offset }
    };
    let mut log = Matrix::from_fn(rows, channels, generate_cell).unwrap();
    for &(index, value) in &case.overwrites {
        log.as_mut_slice()[usize::from(index) % (rows * channels)] = value;
    }
    log
}

fuzz_target!(|case: Case| {
    let log = generate_log(&case);
    let domain = match case.domain {
        None => Domain::Automatic,
        Some((period, None)) => Domain::Circular { period },
        Some((min, Some(max))) => Domain::Interval { min, max },
    };
    let domains = vec![domain; log.cols()];
    let mut settings = Settings::default();
    (settings.domains, settings.denoise) = (&domains, case.denoise);
    settings.period = case.period.map_or(Period::Automatic, |rows| Period::Rows(rows.into()));
    let need = Shape::new(log.rows(), log.cols()).need();
    let (mut reals, mut indices) = (vec![f32::NAN; need.reals], vec![u32::MAX; need.indices]);
    let workspace = Workspace::new(&mut reals, &mut indices);
    let Ok(mut smoother) = Smoother::new(log.view(), settings, workspace) else { return };
    assert_eq!(smoother.solve(), Ok(Status::Converged));
    assert!(smoother.iterations() <= Smoother::<f32>::MAX_STEPS);

    let (mut values, mut standard_errors) = (log.clone(), log.clone());
    smoother.write_values(values.view_mut()).unwrap();
    smoother.write_standard_errors(standard_errors.view_mut()).unwrap();
    assert!(standard_errors.as_slice().iter().all(|&std| std >= 0.0));
    for channel in 0..log.cols() {
        let has_reading = log.view().column(channel).any(f32::is_finite);
        for (reading, value) in log.view().column(channel).zip(values.view().column(channel)) {
            assert_eq!(value.is_finite(), has_reading);
            if reading.is_finite() && !case.denoise {
                assert_eq!(value, reading);
            } else if let (Domain::Interval { min, max }, true) = (domain, has_reading) {
                assert!((min..=max).contains(&value));
            }
        }
    }
});
