//! Units, offsets, order and precision change the answer only as they should.

use super::*;
use thinrank::Backend;
use thinrank::host::regress;

/// For each seed, a problem that the criteria decide and one that needs validation.
fn generate_cases<T: Real>(seed_count: u64) -> impl Iterator<Item = Case<T>> {
    let small = Problem { samples: 70, predictors: 24, responses: 6, cols: 6, ..Problem::TABLE_1 };
    let dense = Problem { rows: 24, rank: 3, noise: 6.0, correlation: 0.7, ..small };
    (0..seed_count)
        .flat_map(move |seed| [Case::new(Problem::TABLE_1, seed), Case::new(dense, seed)])
}

fn compute_fitted_values<T: Real>(x: &Matrix<T>, y: &Matrix<T>) -> Matrix<T> {
    regress(x.view(), y.view()).unwrap().0.predict(x.view()).unwrap()
}

#[test]
fn the_cases_cover_least_squares_and_shrinkage() {
    let is_shrunk = |case: Case<f64>| case.fit(case.shape(), Settings::default()).1.shrinkage > 0.0;
    assert!(generate_cases(1).map(is_shrunk).eq([false, true]));
}

#[test]
fn each_column_may_have_its_own_unit() {
    let unit = |col: usize| [1e-25f32, 3.0, 1e25, -1e-6][col % 4];
    for case in generate_cases::<f32>(60) {
        let expected = compute_fitted_values(&case.x, &case.y);
        let x = map_entries(&case.x, |col, x| x * unit(col));
        let scaled = compute_fitted_values(&x, &map_entries(&case.y, |col, y| y * unit(col + 1)));
        assert!(
            compute_distance(&map_entries(&scaled, |col, y| y / unit(col + 1)), &expected)
                < 1e-3 * compute_norm(&expected)
        );
    }
}

#[test]
fn large_offsets_cost_f32_only_the_rounding_of_the_data() {
    let shift = |a: &Matrix<f32>, offset: f32| map_entries(a, |_, entry| entry + offset);
    let mut errors = [0.0; 2];
    for (index, case) in generate_cases::<f32>(60).enumerate() {
        let expected = compute_fitted_values(&case.x, &case.y);
        let (x, y) = (shift(&case.x, 101_325.0), shift(&case.y, -101_325.0));
        let actual = shift(&compute_fitted_values(&x, &y), 101_325.0);
        // In the validated cases, rounding can move a sample to another fold.
        let is_validated = index % 2 == 1;
        assert!(
            is_validated || compute_distance(&actual, &expected) < 0.01 * compute_norm(&expected),
            "{index}"
        );
        let signal = Matrix::product(&case.x, &case.truth()).unwrap();
        errors[0] += compute_distance(&actual, &signal);
        errors[1] += compute_distance(&expected, &signal);
    }
    assert!(errors[0] < 1.01 * errors[1], "{errors:?}");
}

#[test]
fn the_order_of_rows_and_columns_does_not_matter() {
    let reversed = |a: &Matrix<f64>| {
        build_matrix(a.rows(), a.cols(), |i, j| a.at(a.rows() - 1 - i, a.cols() - 1 - j))
    };
    for case in generate_cases::<f64>(60) {
        let expected = compute_fitted_values(&case.x, &case.y);
        let permuted = reversed(&compute_fitted_values(&reversed(&case.x), &reversed(&case.y)));
        let changed = compute_distance(&permuted, &expected) / compute_norm(&expected);
        assert!(changed < 2e-3, "{changed}");
    }
}

#[test]
fn precisions_and_back_ends_agree() {
    for case in generate_cases::<f64>(60) {
        let expected = compute_fitted_values(&case.x, &case.y);
        for backend in Backend::available() {
            let single =
                backend.scope(|| compute_fitted_values::<f32>(&case.x.cast(), &case.y.cast()));
            assert!(
                compute_distance(&single.cast(), &expected) < 1e-3 * compute_norm(&expected),
                "{backend:?}"
            );
        }
    }
}

/// Large enough that YᵀX is cached, and that products run in parallel.
fn generate_large_cases<T: Real>() -> [Case<T>; 2] {
    let correlated = Problem { correlation: 0.9, ..Problem::table_3(3) };
    [Case::new(Problem::table_3(6), 2), Case::new(correlated, 2)]
}

#[test]
fn caching_the_cross_product_changes_no_choice() {
    for case in generate_large_cases::<f32>() {
        // A shape that allows missing values has no cache.
        let expected = Shape { gaps: true, ..case.sized() };
        let [cached, expected] =
            [case.sized(), expected].map(|shape| case.fit(shape, Settings::default()));
        assert_eq!(cached.0.view().active_rows, expected.0.view().active_rows);
        assert_eq!((cached.1.rank, cached.1.iterations), (expected.1.rank, expected.1.iterations));
    }
}

#[cfg(feature = "parallel")]
#[test]
fn threads_change_no_bit() {
    let tall = Problem { samples: 9000, predictors: 45, responses: 9, cols: 9, ..Problem::TABLE_1 };
    for case in generate_large_cases::<f64>().into_iter().chain([Case::new(tall, 2)]) {
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| case.fit(case.sized(), Settings::default()))
        });
        assert!(one == three);
    }
}
