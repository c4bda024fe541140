//! The help texts.

use crate::run::printed;

#[test]
fn each_command_opens_with_an_example_and_says_what_it_does() {
    let text = |args: &[&str]| String::from_utf8(printed(args, b"")).unwrap();
    let overview = text(&["--help"]);
    let listed = overview.lines().skip_while(|&line| line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .map_while(|line| line.trim().split_once(' '))
        .filter(|&(name, _)| name != "help")
        .collect();
    assert!(commands.len() >= 14, "{overview}");
    for (name, about) in commands {
        let help = text(&[name, "--help"]);
        assert!(help.starts_with(&format!("Example: seenit {name} ")), "{help}");
        assert!(help.contains(about.trim()), "{help}");
    }
}
