//! Tasks that need the vendors' tools.

fn main() {}
