//! SVG plots. Each function makes one [`Panel`], and [`render`] lays them out on a page.

mod curves;
mod images;
mod page;
mod time_axis;
mod traces;

pub use curves::{plot_calcium_traces, plot_convergence, plot_singular_values};
pub use images::{Bicluster, plot_biclusters, plot_footprints, plot_heat_map};
pub use page::{Panel, parse_svg_path, render};
pub use traces::Traces;
