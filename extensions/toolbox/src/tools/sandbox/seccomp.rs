//! The system calls that would reach past the namespaces.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

const REFUSED: [libc::c_long; 11] = [
    // The kernel's keyrings hold the user's logins.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // It can open a socket without `socket`.
    libc::SYS_io_uring_setup,
    // In a namespace of its own, a command could shed the mounts that pin folders in place.
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_mount_setattr,
];
/// x86-64 has a second number for each call.
const X32: i64 = 0x4000_0000;

/// The filter, as the kernel takes it.
pub fn filter() -> Result<Vec<u8>, BackendError> {
    // A socket to a virtual machine's host belongs to no network namespace.
    let family = u64::from(libc::AF_VSOCK.unsigned_abs());
    let is_vsock = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family)?;
    let socket = (libc::SYS_socket, vec![SeccompRule::new(vec![is_vsock])?]);
    let mut rules = BTreeMap::new();
    for (call, conditions) in REFUSED.map(|call| (call, Vec::new())).into_iter().chain([socket]) {
        #[allow(clippy::useless_conversion, reason = "it is narrower on some machines")]
        let call = i64::from(call);
        rules.extend([(call | X32, conditions.clone()), (call, conditions)]);
    }
    let refusal = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let machine = std::env::consts::ARCH.try_into()?;
    let program: BpfProgram =
        SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine)?.try_into()?;
    let bytes = program.iter().flat_map(|step| {
        [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
    });
    Ok(bytes.collect())
}
