//! A child process that borrows our memory, so that none of it has to be copied. The calling thread
//! waits until the child has exited or has started another program.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ptr;

use rustix::process::{Pid, WaitOptions};

/// The child does not recurse and keeps no large buffers, so it needs a small part of this.
const STACK_BYTES: usize = 256 << 10;

/// Runs `work` in a process of its own that shares our descriptors, and returns its result.
///
/// # Safety
///
/// `work` may only make system calls, and own nothing that frees memory when it is dropped. If the
/// child were killed while it held the allocator's lock, we would wait for that for ever.
pub unsafe fn run<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut work = Some(work);
    let mut result = None;
    // SAFETY: the caller vouches for `work`.
    let child = unsafe { start(libc::CLONE_FILES, &mut || result = work.take().map(|it| it())) }?;
    reap(child);
    result.unwrap_or_else(|| Err(io::Error::other("a helper process was killed")))
}

/// Runs `work` in a child that also shares what `flags` name. Every signal is blocked in the child,
/// since our handlers would take its signals for ours.
///
/// # Safety
///
/// As for [`run`].
pub(super) unsafe fn start(flags: c_int, mut work: &mut dyn FnMut()) -> io::Result<Pid> {
    extern "C" fn enter(work: *mut c_void) -> c_int {
        // SAFETY: this is the pointer to `work`, whose owner is waiting for us.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        0
    }
    // A stack grows down from its end, which must be aligned as a `u128` is.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let top = stack.as_mut_ptr_range().end.cast();
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read, and `clone` returns only when the child has
    // finished with the stack and with `work`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let id = libc::clone(enter, top, flags, (&raw mut work).cast());
        let child = Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        child
    }
}

/// Waits for `child` to exit, and frees its id.
pub(super) fn reap(child: Pid) {
    // It fails only if the system has done so for us.
    _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
}
