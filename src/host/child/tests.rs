use std::io::{ErrorKind, Read};
use std::path::Path;

use super::*;
use crate::host::process::exit_code;

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh", "/");
    command.args(["-c", script]);
    command
}

async fn run(mut command: Command) -> io::Result<(i32, String)> {
    let (mut reader, writer) = io::pipe()?;
    command.output_to(writer)?;
    let status = command.spawn()?.wait().await?;
    let mut output = String::new();
    reader.read_to_string(&mut output)?;
    Ok((exit_code(status), output))
}

/// Another process writes it, since a child of another test could inherit our descriptor and so
/// keep the file busy.
async fn write_script(path: &Path, mode: &str, text: &str) {
    let mut command = shell(r#"mkdir -p "${0%/*}" && echo "$2" > "$0" && chmod "$1" "$0""#);
    command.arg(path).args([mode, text]);
    assert_eq!(run(command).await.unwrap(), (0, String::new()));
}

#[tokio::test]
async fn a_child_gets_its_arguments_variables_folder_and_an_empty_input() {
    let mut command = shell(r#"cat; echo "$0|$A|${HOME-gone}|$PWD"; echo error >&2; exit 7"#);
    command.arg("é x").env("A", "first").env("A", "b=c").env_remove("HOME");
    assert_eq!(run(command).await.unwrap(), (7, "é x|b=c|gone|/\nerror\n".into()));
}

#[tokio::test]
async fn a_program_is_found_in_the_childs_path_and_needs_no_interpreter_line() {
    let root = tempfile::tempdir().unwrap();
    write_script(&root.path().join("first/tool"), "644", "echo not executable").await;
    write_script(&root.path().join("stale/tool"), "755", "#!/no/such/interpreter").await;
    write_script(&root.path().join("second/tool"), "755", "echo found $1").await;
    for program in ["tool", "./second/tool"] {
        let mut command = Command::new(program, root.path());
        command.arg("it").env("PATH", "missing:first:stale:second");
        assert_eq!(run(command).await.unwrap(), (0, "found it\n".into()));
    }
    let mut command = Command::new("tool", root.path());
    command.env("PATH", "first:missing");
    assert_eq!(run(command).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn what_stops_a_start_is_returned() {
    let mut refused = shell("");
    // SAFETY: the step does nothing.
    unsafe { refused.pre_exec(|| Err(io::Error::from_raw_os_error(libc::EROFS))) };
    for (command, kind) in [
        (Command::new("no-such-program", "/"), ErrorKind::NotFound),
        (Command::new("/no/such/program", "/"), ErrorKind::NotFound),
        (Command::new("sh", "/no/such/folder"), ErrorKind::NotFound),
        (Command::new("/etc/passwd", "/"), ErrorKind::PermissionDenied),
        (shell("a\0b"), ErrorKind::InvalidInput),
        (shell(&":".repeat(4 << 20)), ErrorKind::ArgumentListTooLong),
        (refused, ErrorKind::ReadOnlyFilesystem),
    ] {
        assert_eq!(run(command).await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn signals_end_a_child_although_we_ignore_or_handle_them() {
    for (name, number) in [("PIPE", libc::SIGPIPE), ("BUS", libc::SIGBUS), ("TERM", libc::SIGTERM)]
    {
        let command = shell(&format!("ulimit -c 0; kill -{name} $$; echo survived"));
        assert_eq!(run(command).await.unwrap(), (128 + number, String::new()));
    }
}

#[tokio::test]
async fn a_child_leads_a_group_and_its_status_is_kept() {
    let (reader, writer) = io::pipe().unwrap();
    let mut command = shell("read _; exit 3");
    command.stdin(reader);
    let mut child = command.spawn().unwrap();
    let id = rustix::process::Pid::from_raw(child.id().unwrap().cast_signed());
    assert_eq!(rustix::process::getpgid(id).ok(), id);
    assert_eq!(child.try_wait().unwrap(), None);
    drop(writer);
    let status = child.wait().await.unwrap();
    assert_eq!(status.code(), Some(3));
    assert_eq!((child.wait().await.unwrap(), child.try_wait().unwrap()), (status, Some(status)));
    assert_eq!(child.id(), None);
    assert!(rustix::process::test_kill_process(id.unwrap()).is_err(), "it is still a zombie");
}
