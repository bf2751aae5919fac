//! Control flow, liveness and register allocation for any instruction set.
//!
//! Instructions are known only by their position, and registers only by a number.
//!
//! ```
//! use gpuasm_flow::{Access, Graph, Transfer, TransferKind, live_ranges};
//!
//! // 0: x = 1    1: use x    2: maybe jump to 1    3: stop
//! let jump = Transfer { at: 2, kind: TransferKind::Jump(vec![1]), conditional: true };
//! let stop = Transfer { at: 3, kind: TransferKind::Stop, conditional: false };
//! let graph = Graph::new(4, &[jump, stop]);
//! let ranges = live_ranges(&graph, &[vec![Access::write(0), Access::read(1)]]);
//! assert_eq!(ranges[0], [1..6]);
//! ```

mod allocate;
mod dataflow;
mod graph;
mod lists;
mod liveness;

pub use allocate::{Allocation, Operand, Variable};
pub use dataflow::{ByBlock, Forward, solve};
pub use graph::{Edge, EdgeKind, Graph, Transfer, TransferKind};
pub use lists::Lists;
pub use liveness::{Access, Condition, LiveRange, MOST_LIVE, live_ranges, pressure, tidy};
