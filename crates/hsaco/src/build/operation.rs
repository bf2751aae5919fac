//! A mnemonic with its modifiers.

use super::{Mnemonic, Modifier, Param};

/// All of an instruction but its operands: `BUFFER_LOAD_DWORD.with(OFFEN).with(OFFSET.of(16))`.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub(super) mnemonic: Mnemonic,
    pub(super) settings: Vec<Setting>,
}

/// A modifier, with its value unless it is a flag.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub(super) modifier: Modifier,
    pub(super) value: Option<SettingValue>,
}

/// What follows the colon of a modifier.
#[derive(Clone, Debug, PartialEq)]
pub enum SettingValue {
    /// `offset:16`
    Number(i64),
    /// `op_sel:[0,1]`
    List(Vec<u32>),
    /// As LLVM writes it: `SCOPE_SYS`, `WORD_1`, `swizzle(SWAP,1)`.
    Symbolic(String),
    /// The offset of a parameter.
    Param(Param),
}

macro_rules! values {
    ($($type:ty => $value:expr,)*) => {$(
        impl From<$type> for SettingValue {
            fn from(value: $type) -> Self {
                $value(value)
            }
        }
    )*};
}

values! {
    i32 => |value| Self::Number(i64::from(value)),
    u32 => |value| Self::Number(i64::from(value)),
    i64 => Self::Number,
    &str => |text: &str| Self::Symbolic(text.into()),
    Param => Self::Param,
}

impl<const N: usize> From<[u32; N]> for SettingValue {
    fn from(list: [u32; N]) -> Self {
        Self::List(list.into())
    }
}

/// Gives a modifier its value.
pub trait WithValue {
    /// `OFFSET.of(16)`, `QUAD_PERM.of([1, 0, 3, 2])`, `SCOPE.of("SCOPE_SYS")`.
    fn of(self, value: impl Into<SettingValue>) -> Setting;
}

impl WithValue for Modifier {
    fn of(self, value: impl Into<SettingValue>) -> Setting {
        Setting {
            modifier: self,
            value: Some(value.into()),
        }
    }
}

impl From<Modifier> for Setting {
    fn from(modifier: Modifier) -> Self {
        Self {
            modifier,
            value: None,
        }
    }
}

impl From<Mnemonic> for Operation {
    fn from(mnemonic: Mnemonic) -> Self {
        Self {
            mnemonic,
            settings: Vec::new(),
        }
    }
}

impl Operation {
    pub(super) fn has_parameter(&self) -> bool {
        self.settings
            .iter()
            .any(|setting| matches!(setting.value, Some(SettingValue::Param(_))))
    }
}

/// What can be added to a mnemonic.
pub trait Operate: Into<Operation> {
    /// With one more modifier. A DPP or SDWA modifier chooses that encoding.
    fn with(self, setting: impl Into<Setting>) -> Operation {
        let mut operation = self.into();
        operation.settings.push(setting.into());
        operation
    }
}

impl<T: Into<Operation>> Operate for T {}
