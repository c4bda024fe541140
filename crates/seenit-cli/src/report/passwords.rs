//! Keeps the passwords of server addresses out of messages, wherever an address was given.

use seenit_redis::Address;

/// The text, with the login left out of every argument that it quotes.
pub fn hide(mut text: String) -> String {
    if !text.contains('@') {
        return text;
    }
    for argument in std::env::args_os() {
        let argument = argument.to_string_lossy();
        let (Some(start), Some(end)) = (argument.find(":/"), argument.rfind('@')) else { continue };
        let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || c == '+';
        let address = &argument[argument[..start].trim_end_matches(is_in_scheme).len()..];
        // In an address that is understood, an @ after the # belongs to the set's name.
        let end = match address.parse::<Address>() {
            Ok(_) => argument.split('#').next().and_then(|server| server.rfind('@')).unwrap_or(0),
            Err(_) => end,
        };
        if let Some(login) = argument.get(start..=end) {
            text = text.replace(login, "://");
        }
    }
    text
}
