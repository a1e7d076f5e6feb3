//! Caller-provided memory: size queries, and partitioning into buffers.

use crate::{Error, MatMut, Real, Result};
use core::mem::take;

/// The size of a workspace. It depends on the shape of a problem, never on the processor.
///
/// All arithmetic saturates, so an oversized shape gives a size that no workspace has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Need {
    /// The number of reals.
    pub reals: usize,
    /// The number of `u32` indices.
    pub indices: usize,
}

impl Need {
    /// No memory.
    pub const NONE: Self = Self { reals: 0, indices: 0 };

    /// The size of this many reals.
    #[inline]
    pub const fn reals(reals: usize) -> Self {
        Self { reals, indices: 0 }
    }

    /// The size of this many indices.
    #[inline]
    pub const fn indices(indices: usize) -> Self {
        Self { reals: 0, indices }
    }

    /// The size of a `rows × cols` matrix.
    #[inline]
    pub const fn matrix(rows: usize, cols: usize) -> Self {
        Self::reals(rows.saturating_mul(cols))
    }

    /// The sum, for two workspaces that are in use at the same time.
    #[inline]
    pub const fn plus(self, other: Self) -> Self {
        Self {
            reals: self.reals.saturating_add(other.reals),
            indices: self.indices.saturating_add(other.indices),
        }
    }

    /// The elementwise maximum, for two workspaces that are used one after the other.
    #[inline]
    pub const fn max(self, other: Self) -> Self {
        Self {
            reals: const_max(self.reals, other.reals),
            indices: const_max(self.indices, other.indices),
        }
    }

    /// The size in bytes when the reals are `T`.
    #[inline]
    pub const fn bytes<T: Real>(self) -> usize {
        let reals = self.reals.saturating_mul(size_of::<T>());
        reals.saturating_add(self.indices.saturating_mul(size_of::<u32>()))
    }
}

/// `Ord::max` for `const fn`s.
#[inline]
pub(crate) const fn const_max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

/// `Ord::min` for `const fn`s.
#[inline]
pub(crate) const fn const_min(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

/// Borrowed working memory. Its initial contents are ignored.
#[derive(Debug, Default)]
pub struct Workspace<'a, T> {
    reals: &'a mut [T],
    indices: &'a mut [u32],
}

impl<'a, T: Real> Workspace<'a, T> {
    /// A workspace over the caller's slices.
    #[inline]
    pub const fn new(reals: &'a mut [T], indices: &'a mut [u32]) -> Self {
        Self { reals, indices }
    }

    /// The number of reals and of indices.
    #[inline]
    pub const fn size(&self) -> Need {
        Need { reals: self.reals.len(), indices: self.indices.len() }
    }

    /// Reborrows the workspace for a shorter lifetime.
    #[inline]
    pub const fn reborrow(&mut self) -> Workspace<'_, T> {
        Workspace { reals: self.reals, indices: self.indices }
    }

    /// Splits off a workspace of size `need`, so that several estimators can share one allocation.
    ///
    /// # Errors
    /// [`Error::Workspace`] if less than `need` is left.
    pub fn split_off(&mut self, need: Need) -> Result<Self> {
        self.check(need)?;
        Ok(self.workspace(need))
    }

    #[inline]
    pub(crate) fn check(&self, expected: Need) -> Result<()> {
        let actual = self.size();
        if actual.max(expected) != actual {
            return Err(Error::Workspace { actual, expected });
        }
        Ok(())
    }

    // The four kinds of buffer in a `layout!`. Each is empty if the workspace is too short.

    #[inline]
    pub(crate) fn reals(&mut self, count: usize) -> &'a mut [T] {
        take_front(&mut self.reals, count)
    }

    #[inline]
    pub(crate) fn indices(&mut self, count: usize) -> &'a mut [u32] {
        take_front(&mut self.indices, count)
    }

    #[inline]
    pub(crate) fn matrix(&mut self, rows: usize, cols: usize) -> MatMut<'a, T> {
        MatMut::new(self.reals(rows.saturating_mul(cols)), rows, cols).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn workspace(&mut self, need: Need) -> Self {
        Self { reals: self.reals(need.reals), indices: self.indices(need.indices) }
    }
}

#[inline]
fn take_front<'a, E>(pool: &mut &'a mut [E], count: usize) -> &'a mut [E] {
    debug_assert!(count <= pool.len(), "requested {count} entries of {}", pool.len());
    let (front, rest) = take(pool).split_at_mut_checked(count).unwrap_or_default();
    *pool = rest;
    front
}

/// Memory for a workspace, of a size known at compile time. It is all zeros, so as a `static`
/// it costs no flash.
///
/// ```
/// use thinrank::{Need, Storage, linalg};
///
/// const NEED: Need = linalg::svd_need(16, 8);
/// let mut storage = Storage::<f32, { NEED.reals }, { NEED.indices }>::new();
/// assert_eq!(storage.workspace().size(), NEED);
/// ```
#[derive(Debug)]
pub struct Storage<T, const REALS: usize, const INDICES: usize> {
    reals: [T; REALS],
    indices: [u32; INDICES],
}

impl<T: Real, const REALS: usize, const INDICES: usize> Storage<T, REALS, INDICES> {
    /// Zeroed storage.
    pub const fn new() -> Self {
        Self { reals: [T::ZERO; REALS], indices: [0; INDICES] }
    }

    /// The whole storage, as a workspace.
    pub const fn workspace(&mut self) -> Workspace<'_, T> {
        Workspace::new(&mut self.reals, &mut self.indices)
    }
}

impl<T: Real, const REALS: usize, const INDICES: usize> Default for Storage<T, REALS, INDICES> {
    fn default() -> Self {
        Self::new()
    }
}

/// Describes the partition of a workspace, and derives from it a struct `Name<'a, T>` of the
/// buffers, `Name::<T>::need(arguments)` and `Name::partition(arguments, workspace)`.
///
/// ```text
/// layout! {
///     struct Buffers(rows: usize, rank: usize) {
///         factor: matrix(rows, rank),
///         values: reals(rank),
///         order: indices(rank),
///         scratch: workspace(svd_need(rows, rank)),
///     }
/// }
/// ```
///
/// The need is the same for either `T`. Sizes must be computed with saturating arithmetic.
macro_rules! layout {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident($($argument:ident: $type:ty),* $(,)?) {
            $($(#[$doc:meta])* $buffer:ident: $kind:ident($($size:expr),+ $(,)?)),* $(,)?
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name<'a, T> {
            $($(#[$doc])* $visibility $buffer: $crate::workspace::layout!(@type $kind 'a T)),*
        }

        impl<T: $crate::Real> Default for $name<'_, T> {
            /// Empty buffers.
            fn default() -> Self {
                Self { $($buffer: Default::default()),* }
            }
        }

        impl<'a, T: $crate::Real> $name<'a, T> {
            #[inline]
            $visibility const fn need($($argument: $type),*) -> $crate::Need {
                $crate::Need::NONE$(.plus($crate::workspace::layout!(@need $kind $($size),+)))*
            }

            #[inline]
            $visibility fn partition(
                $($argument: $type,)*
                mut workspace: $crate::Workspace<'a, T>,
            ) -> $crate::Result<Self> {
                workspace.check(Self::need($($argument),*))?;
                Ok(Self { $($buffer: workspace.$kind($($size),+)),* })
            }
        }
    };
    (@type matrix $a:lifetime $t:ident) => { $crate::MatMut<$a, $t> };
    (@type reals $a:lifetime $t:ident) => { &$a mut [$t] };
    (@type indices $a:lifetime $t:ident) => { &$a mut [u32] };
    (@type workspace $a:lifetime $t:ident) => { $crate::Workspace<$a, $t> };
    (@need workspace $need:expr) => { $need };
    (@need $kind:ident $($size:expr),+) => { $crate::Need::$kind($($size),+) };
}
pub(crate) use layout;
