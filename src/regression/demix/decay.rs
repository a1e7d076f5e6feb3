//! The AR(1) filter that is the design matrix of calcium imaging.

use crate::error::{check_parameter, check_shape};
use crate::linalg::Operator;
use crate::{Mat, MatMut, Real, Result};

/// X = G⁻¹, which turns spikes into calcium by c(t) = γ·c(t − 1) + s(t). It is applied as that
/// recursion, in one multiply-add for each entry.
///
/// ```
/// use thinrank::{Mat, MatMut, linalg::Operator, regression::demix::Decay};
///
/// let mut calcium = [0.0f32; 3];
/// Decay::new(3, 2.0)?.apply(Mat::from_column(&[4.0, 0.0, 1.0]), MatMut::from_column(&mut calcium))?;
/// assert_eq!(calcium, [4.0, 2.0, 2.0]);
/// # Ok::<(), thinrank::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decay<T> {
    frames: usize,
    gamma: T,
}

impl<T: Real> Decay<T> {
    /// The filter over this many frames, with γ = 1 − 1/`frame_rate`: an indicator that decays in
    /// about one second.
    ///
    /// # Errors
    /// If `frame_rate` is below 1.
    pub fn new(frames: usize, frame_rate: T) -> Result<Self> {
        check_parameter("the frame rate", frame_rate, frame_rate >= T::ONE, "at least 1")?;
        Ok(Self { frames, gamma: T::ONE - T::ONE / frame_rate })
    }

    /// The AR(1) coefficient γ.
    pub fn ar_coefficient(&self) -> T {
        self.gamma
    }

    fn filter(&self, backwards: bool, x: Mat<'_, T>, mut y: MatMut<'_, T>) -> Result<()> {
        check_shape("x", x.shape(), (self.frames, x.cols()))?;
        y.copy_from(x)?;
        let frame = |step: usize| if backwards { self.frames - 1 - step } else { step };
        for step in 1..self.frames {
            let [from, to] = y.two_rows_mut(frame(step - 1), frame(step));
            for (to, &from) in to.iter_mut().zip(&*from) {
                // Flush to zero: a decay would otherwise stay at a subnormal number, which is slow.
                *to += if from.abs() < T::MIN_POSITIVE { T::ZERO } else { self.gamma * from };
            }
        }
        Ok(())
    }
}

impl<T: Real> Operator<T> for Decay<T> {
    fn shape(&self) -> (usize, usize) {
        (self.frames, self.frames)
    }

    fn apply(&self, x: Mat<'_, T>, y: MatMut<'_, T>) -> Result<()> {
        self.filter(false, x, y)
    }

    fn apply_transposed(&self, x: Mat<'_, T>, y: MatMut<'_, T>) -> Result<()> {
        self.filter(true, x, y)
    }
}
