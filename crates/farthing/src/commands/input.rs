//! Input from a file or standard input.

/// Reads a file, or standard input for `-`, off the runtime's thread so that Ctrl-C still works.
pub async fn read_input(path: &str, limit: usize) -> std::io::Result<Vec<u8>> {
    use std::io::Read;

    let path = path.to_owned();
    let read = move || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    tokio::task::spawn_blocking(read).await?
}
