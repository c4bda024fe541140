//! Passwords, ACL users and TLS.

use seenit_test_servers::{Module, Server};

use super::{Machine, mixed, text};
use crate::run::run;

#[test]
fn users_and_passwords_get_in_and_no_message_shows_one() {
    let (server, machine) = (Server::start(Module::Loaded), Machine::new());
    server.run("ACL SETUSER ann on >hunter2/#@ ~urls* +@all -@dangerous -@admin");
    server.run("ACL SETUSER bob on >hunter2 ~one +@read +@write +@transaction");
    server.run("ACL SETUSER eve on >hunter2 ~* +type");
    server.run("CONFIG SET requirepass hunter2");
    let address = |login: &str, name| server.address(name).replace("//", &format!("//{login}"));
    for (login, name, flags) in [
        (":hunter2@", "a@b", ""),
        ("ann:hunter2%2F%23%40@", "urls", "--parts 3"),
        ("bob:hunter2@", "one", ""),
    ] {
        let set = address(login, name);
        assert_eq!(machine.printed(&format!("dedup --set {set} {flags}"), "a\na\n"), "a\n");
        // Without the module, a rebuild needs a second name.
        let command = if name == "one" { "add" } else { "rebuild" };
        machine.printed(&format!("{command} {set}"), "b\n");
    }
    for set in [address("", "a@b"), address("bob@", "one")] {
        let mut command = machine.command(&format!("has {set} b"));
        assert_eq!(text(run(command.env("REDISCLI_AUTH", "hunter2"), b"")), "yes\n");
    }

    let good = address(":hunter2@", "a@b");
    for (words, cause) in [
        (format!("has {} a", address("", "a@b")), "#a@b: the server wants a password"),
        (format!("has {} a", address(":hunter22@", "a")), "WRONGPASS"),
        (format!("has {} a", address("bob@", "one")), "WRONGPASS"),
        (format!("has {} a", address("ann:hunter2/#@@", "urls")), "percent-encoded"),
        (format!("add {}", address("bob:hunter2@", "other")), "NOPERM"),
        (format!("has {} a", address("eve:hunter2@", "a@b")), "NOPERM"),
        (format!("info {good} {good}"), "unexpected argument"),
        (format!("info {good} --memory={good}"), "invalid value"),
        (format!("dedup {good}"), "No such file"),
        (format!("dedup -o {good} --set {good}"), "both the set and the output"),
        (format!("add {}", good.replace("redis", "reddis")), "No such file"),
        (format!("add {good} --window 1h"), "contradicts"),
    ] {
        let outcome = machine.run(&words, "");
        outcome.assert_failed_with(cause);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}

#[test]
fn a_server_without_auth_does_not_get_the_password_shown() {
    let server = Server::start_with(Module::Absent, "--rename-command AUTH ELSEWHERE");
    let set = server.address("a").replace("//", "//:hunter2@");
    let outcome = Machine::new().run(&format!("has {set} a"), "");
    outcome.assert_failed_with("unknown command");
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
}

#[test]
fn tls_checks_the_server_and_shows_the_clients_certificate() {
    let (server, machine) = (Server::start_with_tls(Module::Loaded), Machine::new());
    let [cert, key] =
        ["cert.pem", "key.pem"].map(|file| server.folder().join(file).display().to_string());
    let address =
        |host: &str, options: &str| format!("rediss://{host}:{}/0?{options}#a", server.port + 1);
    let identity = format!("cert={cert}&key={key}");
    let trusted = format!("cacert={cert}&{identity}");
    let keys = mixed(0..100_000);
    assert_eq!(
        machine.printed(&format!("dedup --set {}", address("localhost", &trusted)), &keys),
        keys
    );

    machine.fails(&format!("has {} 0", address("127.0.0.1", &trusted)), "", "not valid for name");
    machine.fails(&format!("has {} 0", address("localhost", &identity)), "", "certificate");
    machine.fails(
        &format!("has {} 0", address("localhost", &format!("cacert={cert}"))),
        "",
        "no service",
    );
    server.run("CONFIG SET tls-auth-clients no");
    let mut command = machine.command(&format!("has {} 0", address("localhost", "")));
    assert_eq!(text(run(command.env("SSL_CERT_FILE", &cert), b"")), "yes\n");
}
