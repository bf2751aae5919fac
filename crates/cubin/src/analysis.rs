//! Hands functions to the allocator, the scheduler and the checker, and takes their answers back.

use gpuasm_sass::{Instruction, Target};
use gpuasm_sass_hazards::{Finding, Kernel, Rule};
use gpuasm_syntax::limits::MAX_FINDINGS;
use gpuasm_syntax::{Diagnostic, Result, Span};

use crate::format::attribute::{self, id};
use crate::forms::Role;
use crate::layout::Layout;
use crate::lift::Outside;
use crate::{Cubin, Error, Function, Item, Line, Tag, encode, format};

type ByName<'n, T> = (&'n [u8], T);

impl Cubin<'_> {
    /// The name and the code of each function that `selectors` name; of all if there are none.
    /// Each is decoded when its closure is called.
    pub fn kernels(
        &self,
        selectors: &[String],
    ) -> Result<Vec<ByName<'_, impl Fn() -> Kernel + Sync>>, Error> {
        let target = self.target()?;
        let kernels = self.select(selectors)?.into_iter().map(|parts| {
            let code = self.code(target, parts)?;
            let decode = move || {
                let records = self.attributes(parts).unwrap_or_default();
                let lists = records
                    .iter()
                    .filter(|record| record.id == id::INDIRECT_BRANCH_TARGETS);
                let layout = Layout::of_code(target, code);
                let lift = || {
                    self.lift(target, parts, &Outside::default(), Vec::new())
                        .ok()
                };
                // The checker knows one framing for all of a kernel, so it gets this code regrouped.
                if layout.is_mixed()
                    && let Some(Ok(kernel)) =
                        lift().map(|lifted| lifted.into_function().to_kernel(target))
                {
                    return Kernel {
                        registers: self.registers(parts),
                        ..kernel
                    };
                }
                let indirect = lists
                    .flat_map(|list| branch_targets(target, &layout, &list.bytes))
                    .collect();
                let mut kernel = Kernel {
                    indirect,
                    framing: layout.overall(),
                    registers: self.registers(parts),
                    is_entry: self.is_kernel(parts),
                    ..Kernel::new(target, layout.words(code).map(|word| target.decode(word)))
                };
                // Files for Kepler, and those of CUDA 9, keep their jump tables to themselves.
                let is_indirect =
                    |branch: &Instruction| matches!(Role::of(branch), Role::Indirect(_));
                if kernel.indirect.is_empty()
                    && kernel.code.iter().flatten().any(is_indirect)
                    && let Some(lifted) = lift()
                {
                    kernel.indirect = lifted.undeclared;
                    kernel.indirect.sort_unstable();
                }
                kernel
            };
            Ok((parts.name(&self.elf), decode))
        });
        kernels.collect()
    }
}

fn branch_targets(target: Target, layout: &Layout, list: &[u8]) -> Vec<(usize, Vec<usize>)> {
    let values: Vec<u32> = format::words(list).collect();
    let branches = attribute::indirect_branches(target.sm(), &values).unwrap_or_default();
    let position = |offset: &u32| layout.index((*offset).into());
    branches
        .into_iter()
        .filter_map(|(offset, targets)| {
            Some((
                position(&offset)?,
                targets.iter().filter_map(position).collect(),
            ))
        })
        .collect()
}

impl Function {
    /// Its code, as the checker takes it.
    pub fn to_kernel(&self, target: Target) -> Result<Kernel> {
        let mut layout = Layout::of_function(target, self);
        if layout.is_mixed() {
            layout = Layout::usual(target);
        }
        let (labels, count) = encode::place_labels(self, &layout)?;
        let mut kernel = Kernel {
            is_entry: self.is_kernel,
            framing: layout.overall(),
            ..Kernel::decode(target, &[])
        };
        kernel.code.reserve(count);
        for item in &self.body {
            let at = kernel.code.len();
            match item {
                Item::Line(line) => kernel
                    .code
                    .push(Some(line.resolved(layout.address(at), &labels)?)),
                Item::Word(word) => kernel.code.push(target.decode(*word)),
                Item::Tag(tag) => {
                    if let Tag::Targets(targets) = &**tag {
                        kernel.indirect.push((
                            at - 1,
                            targets
                                .iter()
                                .filter_map(|label| {
                                    layout.index((*labels.get(label.index())?)?.into())
                                })
                                .collect(),
                        ));
                    }
                }
                Item::Label(_) => {}
            }
        }
        // Any other count follows the code.
        let is_asked = self.registers
            != self
                .original
                .as_ref()
                .and_then(|original| original.registers);
        let is_kept = || {
            self.lines()
                .any(|line| line.instruction.mnemonic() == "USETMAXREG")
        };
        kernel.registers = self
            .registers
            .filter(|_| is_asked || target.sm() >= 90 && is_kept());
        Ok(kernel)
    }

    /// Where each instruction is written.
    pub fn spans(&self) -> Vec<Span> {
        let span = |item: &Item| {
            if let Item::Line(line) = item {
                line.span
            } else {
                self.span
            }
        };
        self.body
            .iter()
            .filter(|item| item.word().is_some())
            .map(span)
            .collect()
    }
}

/// Allocates the named registers and computes the missing control codes. Returns, for each
/// instruction, whether its code was computed; nothing if none was.
pub fn complete(target: Target, function: &mut Function) -> Result<Vec<bool>> {
    let (mut open, mut bindings) = (Vec::with_capacity(function.body.len()), Vec::new());
    let layout = Layout::of_function(target, function);
    for item in &function.body {
        match item {
            Item::Line(line) => open.push(!line.has_control && layout.keeps_control(open.len())),
            Item::Word(_) => open.push(false),
            Item::Tag(tag) => {
                if let Tag::Named(binding) = **tag {
                    bindings.push((open.len().saturating_sub(1), binding));
                }
            }
            Item::Label(_) => {}
        }
    }
    if bindings.is_empty() && !open.contains(&true) {
        return Ok(Vec::new());
    }
    let mut kernel = function.to_kernel(target)?;
    if !bindings.is_empty() {
        kernel.registers = function.register_limit().or(kernel.registers);
        let allocated = kernel.allocate(&function.named, &bindings, &open);
        allocated.map_err(|error| {
            Diagnostic::error(function.spans()[error.at], error.message).with_help(error.help)
        })?;
    }
    let padding = if open.contains(&true) {
        kernel.schedule(&open)
    } else {
        Vec::new()
    };
    let mut padding = padding.into_iter().peekable();

    let (mut body, mut computed) = (
        Vec::with_capacity(function.body.len()),
        Vec::with_capacity(open.len()),
    );
    let (mut at, mut span) = (0, function.span);
    // Padding goes after the tags of the instruction that needs it.
    for item in std::mem::take(&mut function.body)
        .into_iter()
        .map(Some)
        .chain([None])
    {
        while let Some(nop) =
            padding.next_if(|nop| nop.after < at && !matches!(item, Some(Item::Tag(_))))
        {
            body.push(Item::Line(Line {
                has_control: true,
                span,
                ..Line::new(nop.instruction)
            }));
            computed.push(true);
        }
        let Some(mut item) =
            item.filter(|item| !matches!(item, Item::Tag(tag) if matches!(**tag, Tag::Named(_))))
        else {
            continue;
        };
        if let Item::Line(line) = &mut item {
            (line.instruction, line.has_control, span) =
                (kernel.code[at].unwrap_or(line.instruction), true, line.span);
        }
        if item.word().is_some() {
            computed.push(open[at]);
            at += 1;
        }
        body.push(item);
    }
    function.body = body;
    Ok(computed)
}

/// The warnings for a completed function. Without `check`, only where a written control code
/// stands in the way of one that was `computed`. Code that is `raw` may be a mere fragment.
pub fn warnings(
    target: Target,
    function: &Function,
    computed: &[bool],
    check: bool,
    raw: bool,
) -> Result<Vec<Diagnostic>> {
    let is_mixed = computed.contains(&true) && computed.contains(&false);
    if !check && !is_mixed {
        return Ok(Vec::new());
    }
    let kernel = Kernel {
        is_entry: function.is_kernel && !raw,
        ..function.to_kernel(target)?
    };
    let is_computed = |at: usize| computed.get(at) == Some(&true);
    let meets_computed = |finding: &Finding| {
        !finding.mend.is_empty()
            && (is_computed(finding.at)
                || finding
                    .cause
                    .as_ref()
                    .is_some_and(|cause| is_computed(cause.0)))
    };
    let mut findings = kernel.check();
    findings.retain(|finding| {
        (check || meets_computed(finding)) && !(raw && finding.rule == Rule::RunsOffEnd)
    });
    Ok(if findings.is_empty() {
        Vec::new()
    } else {
        diagnostics(&findings, &function.spans())
    })
}

/// A warning for each of `findings`, up to a limit. `spans` holds the text of each instruction.
pub fn diagnostics(findings: &[Finding], spans: &[Span]) -> Vec<Diagnostic> {
    let warn = |finding: &Finding| {
        let warning = Diagnostic::warning(spans[finding.at], &finding.message)
            .with_code(finding.rule.name())
            .with_help(&finding.help);
        let cause = finding.cause.iter().map(|(at, how)| (*at, how.clone()));
        let elsewhere = finding.mend.iter().filter(|(at, _)| {
            *at != finding.at && finding.cause.as_ref().is_none_or(|cause| cause.0 != *at)
        });
        let labels =
            cause.chain(elsewhere.map(|(at, control)| (*at, format!("this needs `{control}`"))));
        labels.fold(warning, |warning, (at, label)| {
            warning.with_label(spans[at], label)
        })
    };
    let mut warnings: Vec<_> = findings.iter().take(MAX_FINDINGS).map(warn).collect();
    if let Some(next) = findings.get(MAX_FINDINGS) {
        warnings.push(Diagnostic::warning(
            spans[next.at],
            format!(
                "{} more findings from here on are not shown",
                findings.len() - MAX_FINDINGS
            ),
        ));
    }
    warnings
}
