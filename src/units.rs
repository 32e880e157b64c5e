//! Sizes and speeds as people write them.

/// `4GB`, `256 MiB` or a plain number of bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&size| size >= 1_000_000).ok_or_else(|| "give a size of 1MB or more, as in `4GB`".into())
}

/// `1Gbit`, `25 Gbit/s` or `125MB/s`, as bytes a second.
pub fn parse_speed(text: &str) -> Result<f64, String> {
    let lower = text.to_lowercase().replace("bps", "bit");
    let amount = lower.trim_end_matches("/s");
    let (amount, bits) = amount.strip_suffix("it").map_or((amount, 1.0), |bits| (bits, 8.0));
    parse_size(amount).map(|size| size as f64 / bits).map_err(|_| "give a speed, as in `1Gbit` or `125MB/s`".into())
}

pub fn parse_seconds(text: &str) -> Result<std::time::Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| "give a number of seconds, as in `60` or `0.5`".into())
}
