//! The factors that a solver works on, and their conversion to the data's units.

use super::bounds::Bounds;
use super::columns::reciprocal;
use super::model::Model;
use crate::linalg::vector::{at, copy, head, scale, set, swap};
use crate::workspace::layout;
use crate::{Error, Mat, MatMut, Need, Real, Result, Workspace};

layout! {
    /// While fitting, standardised response j is X_S U vⱼ / wⱼ², where wⱼ is its weight and vⱼ
    /// its row of V; so Y V is the weighted responses in the model's directions. After
    /// [`Estimate::unstandardise`] the parts are those of a [`Model`].
    pub(crate) struct Factors(rows: usize, responses: usize, rank: usize) {
        rows: indices(rows),
        u: matrix(rows, rank),
        v: matrix(responses, rank),
        /// The weights, which `unstandardise` replaces by the offsets.
        weights: reals(responses),
        cols: indices(responses),
        centres: reals(rows),
    }
}

/// Factors, with the numbers of selected predictors and responses and the rank.
pub(crate) struct Estimate<'a, T> {
    pub factors: Factors<'a, T>,
    pub rows: usize,
    pub cols: usize,
    pub rank: usize,
}

/// Each column's mean, and the factor that standardises it (zero for a constant).
#[derive(Clone, Copy)]
pub(crate) struct Units<'a, T> {
    pub means: &'a [T],
    pub factors: &'a [T],
}

impl<T: Real> Units<'_, T> {
    pub fn standardise(self, row: &[T]) -> impl Iterator<Item = T> {
        let entries = row.iter().zip(self.means).zip(self.factors);
        entries.map(|((&entry, &mean), &factor)| (entry - mean) * factor)
    }
}

impl<'a, T: Real> Estimate<'a, T> {
    pub const fn need(bounds: &Bounds) -> Need {
        Factors::<T>::need(bounds.support_capacity(), bounds.responses, bounds.rank)
    }

    pub fn new(bounds: &Bounds, workspace: Workspace<'a, T>) -> Result<Self> {
        let rows = bounds.support_capacity();
        let factors = Factors::partition(rows, bounds.responses, bounds.rank, workspace)?;
        factors.weights.fill(T::ONE);
        Ok(Self { factors, rows: 0, cols: 0, rank: 0 })
    }

    /// Empties the support, and resets the weights to 1.
    pub fn clear(&mut self) {
        (self.rows, self.cols, self.rank) = (0, 0, 0);
        self.factors.weights.fill(T::ONE);
    }

    pub fn support(&self) -> &[u32] {
        head(self.factors.rows, self.rows)
    }

    pub fn u(&self) -> Mat<'_, T> {
        self.factors.u.view().block(0..self.rows, 0..self.rank)
    }

    pub fn v(&self) -> Mat<'_, T> {
        self.factors.v.view().col_block(0..self.rank)
    }

    /// Writes the r × k matrix that maps the scores X_S U to the standardised responses.
    pub fn write_loadings(&self, loadings: &mut MatMut<'_, T>) -> Result<()> {
        loadings.copy_from(self.v().t())?;
        for row in loadings.iter_rows_mut() {
            let cells = row.iter_mut().zip(&*self.factors.weights);
            cells.for_each(|(entry, &weight)| *entry *= reciprocal(weight * weight));
        }
        Ok(())
    }

    /// Keeps the predictors, with their rows of U, at the indices where `keep` holds.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        for index in (0..core::mem::take(&mut self.rows)).filter(|&index| keep(index)) {
            if index > self.rows {
                swap(self.factors.rows, index, self.rows);
            }
            move_row(&mut self.factors.u, index, self.rows, self.rank);
            self.rows += 1;
        }
    }

    /// Copies `other`, which has the same bounds.
    pub fn copy_from(&mut self, other: &Estimate<'_, T>) -> Result<()> {
        (self.rows, self.cols, self.rank) = (other.rows, other.cols, other.rank);
        copy(other.support(), self.factors.rows);
        copy(other.factors.weights, self.factors.weights);
        self.factors.u.block_mut(0..self.rows, 0..self.rank).copy_from(other.u())?;
        self.factors.v.col_block_mut(0..self.rank).copy_from(other.v())
    }

    /// Converts to the data's units and drops the zero rows of V, in place.
    #[inline(never)]
    pub fn unstandardise(&mut self, x: Units<'_, T>, y: Units<'_, T>) -> Result<()> {
        let Factors { rows, u, v, weights, cols, centres } = &mut self.factors;
        self.rank = if self.rows == 0 { 0 } else { self.rank };
        self.cols = 0;
        for col in 0..weights.len() {
            let noise_std = reciprocal(at(weights, col));
            let mut loadings = v.block_mut(col..col + 1, 0..self.rank);
            if loadings.row(0).iter().any(|&entry| entry * at(y.factors, col) != T::ZERO) {
                scale(noise_std * noise_std, loadings.row_mut(0));
                scale(T::ONE / at(y.factors, col), loadings.row_mut(0));
                move_row(v, col, self.cols, self.rank);
                set(cols, self.cols, col as u32);
                self.cols += 1;
            }
        }
        if self.cols == 0 {
            (self.rows, self.rank) = (0, 0);
        }
        let mut u = u.block_mut(0..self.rows, 0..self.rank);
        for ((u, centre), &row) in u.iter_rows_mut().zip(centres.iter_mut()).zip(rows.iter()) {
            scale(at(x.factors, row as usize), u);
            *centre = at(x.means, row as usize);
        }
        copy(y.means, weights);
        if self.model(x.means.len()).check().is_err() {
            (self.rows, self.cols, self.rank) = (0, 0, 0);
            return Err(Error::Overflow { name: "a coefficient" });
        }
        Ok(())
    }

    /// The model that [`unstandardise`](Self::unstandardise) wrote.
    pub fn model(&self, predictors: usize) -> Model<'_, T> {
        Model {
            predictors,
            active_rows: self.support(),
            centres: head(self.factors.centres, self.rows),
            u: self.u(),
            active_cols: head(self.factors.cols, self.cols),
            v: self.factors.v.view().block(0..self.cols, 0..self.rank),
            offsets: self.factors.weights,
        }
    }
}

fn move_row<T: Real>(a: &mut MatMut<'_, T>, from: usize, to: usize, width: usize) {
    if from != to {
        let [from, to] = a.two_rows_mut(from, to);
        copy(head(from, width), to);
    }
}
