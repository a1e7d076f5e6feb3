//! Any sequence of samples leaves a streaming regression with a valid model and intervals, an
//! invalid sample changes nothing, and a checkpoint continues bit for bit.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use thinrank::Error;
use thinrank::host::Memory;
use thinrank::stream::regression::{Settings, Shape, StreamingRegression};

#[derive(Arbitrary, Debug)]
struct Sample {
    cells: [i8; 10],
    override_cell: Option<(u8, f32)>,
    repeats: u8,
}

fn save_to_vec(fit: &StreamingRegression<'_, f32>) -> Vec<u8> {
    let mut bytes = vec![0; fit.saved_len(&[])];
    fit.save(&[], &mut bytes).unwrap();
    bytes
}

fuzz_target!(|input: ([u8; 5], bool, bool, Vec<Sample>)| {
    let (sizes, intercept, has_short_memory, samples) = input;
    let [predictors, responses, rank, rows, cols] =
        std::array::from_fn(|i| 1 + usize::from(sizes[i]) % [7, 3, 4, 8, 4][i]);
    let shape = Shape { predictors, responses, max_rank: rank, max_rows: rows, max_cols: cols };
    let forgetting = if has_short_memory { 0.9 } else { 0.99 };
    let settings = Settings { forgetting, intercept, ..Settings::default() };
    let [mut first, mut second] = [(); 2].map(|()| Memory::new(shape.need()).unwrap());
    let mut fit = StreamingRegression::new(shape, settings, first.workspace()).unwrap();
    for sample in samples.iter().take(40) {
        let mut cells = sample.cells.map(f32::from);
        if let Some((index, value)) = sample.override_cell {
            cells[usize::from(index) % (predictors + responses)] = value;
        }
        let (x, y) = (&cells[..predictors], &cells[predictors..][..responses]);
        let before = save_to_vec(&fit);
        let mut resumed = StreamingRegression::restore(&before, second.workspace()).unwrap();
        for repetition in 0..=sample.repeats % 4 {
            let outcome = fit.update(x, y);
            assert_eq!(resumed.update(x, y), outcome);
            match outcome {
                Ok(()) | Err(Error::Overflow { name: "a coefficient" }) => {}
                Err(Error::NotFinite { name: "x" | "y", .. } | Error::Overflow { .. }) => {
                    assert!(repetition > 0 || save_to_vec(&fit) == before);
                }
                Err(error) => panic!("{error}"),
            }
        }
        assert!(save_to_vec(&resumed) == save_to_vec(&fit));
        let model = fit.model();
        model.check().unwrap();
        fit.uncertainty().check(&model).unwrap();
        assert!(
            model.rank() <= rank
                && model.active_rows.len() <= rows
                && model.active_cols.len() <= cols
        );
    }
});
