//! Connected components of the bipartite graph whose edges are the observed entries.

use super::compressed::get_index;
use super::entries::{Axis, Entries};
use super::scratch::Buffer;
use crate::Real;
use crate::linalg::vector::set;

/// The label of a row or column without an observed entry.
pub(super) const NO_COMPONENT: u32 = u32::MAX;

pub(super) struct Graph<'a> {
    /// The component of each row and of each column.
    pub labels: [&'a mut [u32]; 2],
    /// The number of rows and of columns with an observed entry.
    pub occupied: [usize; 2],
    pub component_count: usize,
}

/// The component of a row or column; `None` if it is empty or outside the table.
#[inline]
pub(super) fn get_component(labels: &[u32], major: usize) -> Option<usize> {
    labels.get(major).filter(|&&label| label != NO_COMPONENT).map(|&label| label as usize)
}

impl Graph<'_> {
    /// Whether a path of observed entries joins the row and the column.
    #[inline]
    pub fn connects(&self, row: usize, col: usize) -> bool {
        let component = get_component(self.labels[0], row);
        component.is_some() && component == get_component(self.labels[1], col)
    }

    /// Union-find on the columns, in which a parent always precedes its child.
    #[inline(never)]
    pub fn label_components<T: Real>(
        &mut self,
        entries: &Entries<'_, T>,
        mut buffer: Buffer<'_, T>,
    ) {
        let [rows, parents] = &mut self.labels;
        for (col, parent) in parents.iter_mut().enumerate() {
            *parent = if entries.count(Axis::Cols, col) > 0 { col as u32 } else { NO_COMPONENT };
        }
        let count_occupied = |labels: &[u32]| labels.iter().filter(|&&l| l != NO_COMPONENT).count();
        let occupied_cols = count_occupied(parents);
        let (mut count, mut root) = (occupied_cols, NO_COMPONENT);
        for (row, label) in rows.iter_mut().enumerate() {
            let is_empty = entries.count(Axis::Rows, row) == 0;
            if !is_empty && (count > 1 || root == NO_COMPONENT) {
                let (cols, _) = entries.read(Axis::Rows, row, &mut buffer);
                root = find_root(parents, get_index(cols, 0));
                for &col in cols {
                    let other = find_root(parents, col);
                    if other != root {
                        set(parents, other.max(root) as usize, other.min(root));
                        (root, count) = (other.min(root), count.saturating_sub(1));
                    }
                }
            }
            *label = if is_empty { NO_COMPONENT } else { root };
        }
        let mut next_label = 0;
        for col in 0..parents.len() {
            let parent = get_parent(parents, col as u32);
            let is_root = parent == col as u32;
            set(parents, col, if is_root { next_label } else { get_parent(parents, parent) });
            next_label += u32::from(is_root);
        }
        rows.iter_mut().for_each(|label| *label = get_parent(parents, *label));
        (self.occupied, self.component_count) = ([count_occupied(rows), occupied_cols], count);
    }
}

/// Maps `NO_COMPONENT` to itself.
#[inline(always)]
fn get_parent(parents: &[u32], col: u32) -> u32 {
    parents.get(col as usize).copied().unwrap_or(NO_COMPONENT)
}

/// With path halving.
#[inline]
fn find_root(parents: &mut [u32], mut col: u32) -> u32 {
    while get_parent(parents, col) < col {
        let grandparent = get_parent(parents, get_parent(parents, col));
        set(parents, col as usize, grandparent);
        col = grandparent;
    }
    col
}
