//! Instantiates the solvers in the library, in debug builds with the feature `cli`.
//!
//! For a generic function that is `#[inline(never)]`, rustc links to the library's instance instead
//! of compiling its own. The command, the tests and the examples thus share one copy of each
//! solver.

use crate::regression::{Regression, demix::Demix, gdt::Gdt, reference, sparse_svd::SparseSvd};
use crate::stream::{regression::StreamingRegression, smoother::Smoother, tracker::Tracker};
use crate::{Real, Solver, completion};

#[expect(dead_code, reason = "a static is compiled even if unused, with all that it references")]
static PRECISIONS: [fn(); 2] = [instantiate_solvers::<f32>, instantiate_solvers::<f64>];

fn instantiate_solvers<T: Real>() {
    core::hint::black_box([
        completion::Completion::<T>::step as *const (),
        completion::Convex::<T>::step as _,
        completion::GradientDescent::<T>::step as _,
        Regression::<T>::step as _,
        Gdt::<T>::step as _,
        reference::Penalised::<T>::step as _,
        SparseSvd::<T>::step as _,
        Demix::<T>::step as _,
        StreamingRegression::<T>::update as _,
        Smoother::<T, f64>::step as _,
        Tracker::<T>::update as _,
    ]);
}
