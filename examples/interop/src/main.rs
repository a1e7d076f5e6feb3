//! Passes ndarray and nalgebra matrices to thinrank, and receives results in them, without a copy.
//!
//! Run it with `cargo run --manifest-path examples/interop/Cargo.toml`.

use nalgebra::DMatrix;
use ndarray::{Array2, ArrayView2};
use thinrank::host::regress;
use thinrank::linalg::multiply;
use thinrank::{Error, Mat, MatMut, Operand, Random, Result};

const NOT_ROW_MAJOR: Error =
    Error::InvalidInput { name: "the array", cause: "is not in standard layout" };

/// ndarray's standard layout is row-major, like thinrank's.
fn view_ndarray(array: ArrayView2<'_, f64>) -> Result<Mat<'_, f64>> {
    Mat::new(array.to_slice().ok_or(NOT_ROW_MAJOR)?, array.nrows(), array.ncols())
}

fn view_ndarray_mut(array: &mut Array2<f64>) -> Result<MatMut<'_, f64>> {
    let (rows, cols) = array.dim();
    MatMut::new(array.as_slice_mut().ok_or(NOT_ROW_MAJOR)?, rows, cols)
}

/// nalgebra is column-major, so its memory is a view of the transpose. With one sample in each
/// column of the matrix, that is the table that the estimators take.
fn view_transposed(matrix: &DMatrix<f64>) -> Result<Mat<'_, f64>> {
    Mat::new(matrix.as_slice(), matrix.ncols(), matrix.nrows())
}

fn view_transposed_mut(matrix: &mut DMatrix<f64>) -> Result<MatMut<'_, f64>> {
    let (rows, cols) = matrix.shape();
    MatMut::new(matrix.as_mut_slice(), cols, rows)
}

/// Products and decompositions accept transposed operands, so transposing the view again gives
/// the original matrix.
fn to_operand(matrix: &DMatrix<f64>) -> Result<Operand<'_, f64>> {
    Ok(view_transposed(matrix)?.t())
}

/// A coefficient matrix of rank 1 that uses 2 of 12 predictors.
fn true_coefficient(predictor: usize, response: usize) -> f64 {
    if predictor % 6 == 2 { (predictor * (response + 1)) as f64 } else { 0.0 }
}

/// The largest error in the coefficients, with one sample in each row of an ndarray.
fn fit_with_ndarray() -> Result<f64> {
    let mut random = Random::new(1);
    let x = Array2::from_shape_simple_fn((40, 12), || random.normal());
    let truth = Array2::from_shape_fn((12, 5), |(i, j)| true_coefficient(i, j));
    let y = x.dot(&truth);

    let (model, _) = regress(view_ndarray(x.view())?, view_ndarray(y.view())?)?;
    let mut theta = Array2::zeros((12, 5));
    model.view().coefficients(view_ndarray_mut(&mut theta)?)?;
    Ok((theta - truth).fold(0.0, |max_error, error| error.abs().max(max_error)))
}

/// The same with one sample in each column of a nalgebra matrix, so that Y = Θᵀ X.
fn fit_with_nalgebra() -> Result<f64> {
    let mut random = Random::new(1);
    let x = DMatrix::from_fn(12, 40, |_, _| random.normal());
    let truth = DMatrix::from_fn(5, 12, |j, i| true_coefficient(i, j));
    let y = &truth * &x;

    let (model, _) = regress(view_transposed(&x)?, view_transposed(&y)?)?;
    let mut theta = DMatrix::zeros(5, 12);
    model.view().coefficients(view_transposed_mut(&mut theta)?)?;
    Ok((theta - truth).amax())
}

/// Multiplies a nalgebra matrix by an ndarray, into an ndarray.
fn multiply_mixed(a: &DMatrix<f64>, b: &Array2<f64>) -> Result<Array2<f64>> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    multiply(to_operand(a)?, view_ndarray(b.view())?, view_ndarray_mut(&mut product)?)?;
    Ok(product)
}

fn main() -> Result<()> {
    println!("largest error with ndarray:  {:.1e}", fit_with_ndarray()?);
    println!("largest error with nalgebra: {:.1e}", fit_with_nalgebra()?);
    let a = DMatrix::from_row_slice(2, 2, &[1.0, 2.0, 3.0, 4.0]);
    println!("a product of the two:\n{}", multiply_mixed(&a, &Array2::eye(2))?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::array;

    #[test]
    fn recovers_true_coefficients_with_both_libraries() {
        assert!(fit_with_ndarray().unwrap() < 1e-8);
        assert!(fit_with_nalgebra().unwrap() < 1e-8);
    }

    #[test]
    fn multiplies_column_major_operand() {
        let a = DMatrix::from_row_slice(2, 3, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        assert_eq!(
            multiply_mixed(&a, &array![[1.0], [10.0], [100.0]]),
            Ok(array![[321.0], [654.0]])
        );
    }

    #[test]
    fn views_do_not_copy() {
        let (array, matrix) = (Array2::zeros((3, 2)), DMatrix::zeros(3, 2));
        assert_eq!(view_ndarray(array.view()).unwrap().row(0).as_ptr(), array.as_ptr());
        assert_eq!(view_transposed(&matrix).unwrap().row(0).as_ptr(), matrix.as_ptr());
        assert_eq!(view_ndarray(array.t()).err(), Some(NOT_ROW_MAJOR));
    }
}
