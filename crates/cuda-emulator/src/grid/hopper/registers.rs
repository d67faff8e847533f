//! Guards the variables that stand for a `wgmma`'s registers.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use crate::failure::{Result, Status, require};
use crate::grid::address_space::Access;
use crate::grid::interface::Instruction;
use crate::memory::{holds, pointer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Sums that the instruction adds to, or else replaces.
    Sums {
        are_read: bool,
    },
    A,
    Metadata,
}

impl Role {
    fn is_sums(self) -> bool {
        matches!(self, Self::Sums { .. })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Sums { .. } => "sums",
            Self::A => "A registers",
            Self::Metadata => "metadata",
        }
    }
}

struct Loan {
    variable: Range<usize>,
    role: Role,
    instruction: Instruction,
    /// The number of the latest group that uses it.
    group: usize,
    /// An input's bytes, since a model such as that of `ldmatrix` stores without a check.
    value: [u8; 16],
}

impl Loan {
    fn overlaps(&self, other: &Range<usize>) -> bool {
        self.variable.start < other.end && other.start < self.variable.end
    }

    fn misuse(&self, verb: &str) -> crate::failure::Failure {
        let (name, instruction) = (self.role.name(), self.instruction);
        Status::LaunchFailed
            .because(format!("missing wgmma wait: {verb} the {name} of {instruction}, in flight"))
    }
}

/// One thread's. Each `variable` here lies on its stack, which stays mapped while the block runs.
#[derive(Default)]
pub struct Registers {
    loans: Vec<Loan>,
    /// The part of the stack that was in use at the latest fence, and its bytes then.
    fenced: Range<usize>,
    image: Vec<MaybeUninit<u8>>,
}

/// # Safety
/// `variable` must be mapped, and not change while the result lives.
unsafe fn bytes_of<'a, Byte>(variable: &Range<usize>) -> &'a [Byte] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(pointer(variable.start).cast(), variable.len()) }
}

impl Registers {
    /// # Safety
    /// `stack` must be part of the thread's stack, above the caller's frame.
    pub unsafe fn fence(&mut self, stack: Range<usize>) {
        self.image.clear();
        // SAFETY: the caller's promise.
        self.image.extend_from_slice(unsafe { bytes_of(&stack) });
        self.fenced = stack;
    }

    fn image_of(&mut self, variable: &Range<usize>) -> Option<&mut [MaybeUninit<u8>]> {
        holds(&self.fenced, variable.start, variable.len())
            .then(|| &mut self.image[variable.start - self.fenced.start..][..variable.len()])
    }

    /// Gives a variable to an instruction of `group`.
    ///
    /// # Safety
    /// `variable` must be a live variable of the thread.
    pub unsafe fn lend(
        &mut self,
        variable: Range<usize>,
        role: Role,
        instruction: &Instruction,
        group: usize,
    ) -> Result {
        require!(
            !self.fenced.is_empty(),
            LaunchFailed,
            "missing wgmma fence: none precedes {instruction}"
        );
        if let Some(loan) = self.loans.iter_mut().find(|loan| loan.overlaps(&variable)) {
            if loan.variable != variable || loan.role.is_sums() != role.is_sums() {
                return Err(loan.misuse("a wgmma of another shape takes"));
            }
            loan.group = group;
            return Ok(());
        }
        let mut value = [0; 16];
        if role != (Role::Sums { are_read: false }) {
            // SAFETY: the caller's promise. The kernel says that the variable holds a value, and
            // both it and its image are bytes that foreign code wrote.
            let (now, then) = unsafe {
                let image = self.image_of(&variable).map(|image| image.as_ptr().cast::<u8>());
                (
                    bytes_of::<u8>(&variable),
                    image.map(|at| slice::from_raw_parts(at, variable.len())),
                )
            };
            require!(
                then == Some(now),
                LaunchFailed,
                "missing wgmma fence: the {} of {instruction} changed after the last one",
                role.name()
            );
            value.iter_mut().zip(now).for_each(|(kept, &byte)| *kept = byte);
        }
        self.loans.push(Loan { variable, role, instruction: *instruction, group, value });
        Ok(())
    }

    /// Takes back what only the first `groups` groups use.
    pub fn take_back(&mut self, groups: usize) -> Result {
        while let Some(index) = self.loans.iter().position(|loan| loan.group < groups) {
            let loan = self.loans.swap_remove(index);
            if !loan.role.is_sums() {
                // SAFETY: `lend` was given part of the stack, and read it as bytes.
                if !loan.value.starts_with(unsafe { bytes_of(&loan.variable) }) {
                    return Err(loan.misuse("its warpgroup has changed"));
                }
            } else if let Some(image) = self.image_of(&loan.variable) {
                // A later product may add to this result without a fence.
                // SAFETY: as above.
                image.copy_from_slice(unsafe { bytes_of(&loan.variable) });
            }
        }
        Ok(())
    }

    /// Checks the thread's access to one of its variables.
    #[inline]
    pub fn check(&self, access: Access) -> Result {
        let bytes = access.address..access.address + access.size;
        let is_hit =
            |loan: &&Loan| loan.overlaps(&bytes) && (access.is_store || loan.role.is_sums());
        let verb = if access.is_store { "it writes" } else { "it reads" };
        self.loans.iter().find(is_hit).map_or(Ok(()), |loan| Err(loan.misuse(verb)))
    }
}
