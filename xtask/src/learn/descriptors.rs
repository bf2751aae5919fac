//! Finds the memory descriptors that nvdisasm's text leaves out.

use gpuasm_sass_engine::bits::{Field, Pattern};
use gpuasm_sass_engine::description::{Form, Item, Layout};

use super::bit;

/// From sm_80 to sm_89, an access prints its descriptor only if this bit is set.
const SHOWS_DESCRIPTOR: u128 = bit(101);

/// The descriptor that `form` prints on account of that bit.
fn shown(form: &Form) -> Option<(Pattern, Field)> {
    let opens = |item: &Item| matches!(item, Item::Text(text) if text.ends_with("desc["));
    let field = form.items.windows(2).find(|pair| opens(&pair[0]))?[1].field()?;
    (form.fixed.value & SHOWS_DESCRIPTOR != 0).then_some((form.fixed, field))
}

/// Gives each form of one opcode the descriptor that its twin shows.
pub fn find_hidden(layout: &Layout, forms: &mut Vec<Form>) {
    let twins: Vec<(Pattern, Field)> = forms.iter().filter_map(shown).collect();
    for form in std::mem::take(forms) {
        let hidden = form.hidden(layout);
        let is_twin = |(fixed, field): &&(Pattern, Field)| {
            (fixed.value ^ form.fixed.value) & fixed.mask & form.fixed.mask == SHOWS_DESCRIPTOR
                && field.mask() & !hidden == 0
        };
        let Some(&(twin, field)) = twins
            .iter()
            .filter(is_twin)
            .min_by_key(|(fixed, _)| (fixed.mask & !form.fixed.mask).count_ones())
        else {
            forms.push(form);
            continue;
        };
        // A bit can print nothing and yet decide whether there is a descriptor, as bit 91 of `LDL` does.
        let deciding = Pattern::of(twin.value, twin.mask & hidden);
        let fixed = Pattern {
            mask: form.fixed.mask | deciding.mask,
            value: form.fixed.value | deciding.value,
        };
        let described = Form {
            descriptor: Some(field),
            fixed,
            ..form.clone()
        };
        if !forms.contains(&described) {
            forms.push(described);
        }
        forms.extend((deciding.mask != 0).then_some(form));
    }
}
