//! The enums and tables that the build makes from `descriptions/`.

use super::availability::{Clause, Feature, Gate, TargetSet};
use super::form::{Condition, Form, Rule, Slot};
use super::shape::{Factor, Length, OperandForm, Presence, Shape, Space, Traits, TypeOf, Value};
use crate::ir::{TypeKind, Version};
use crate::names::names;

include!(concat!(env!("OUT_DIR"), "/tables.rs"));
