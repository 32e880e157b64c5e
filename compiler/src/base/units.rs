//! Quantities as people read them.

fn scaled(mut amount: f64, unit: &str) -> String {
    for prefix in ["", "k", "M", "G", "T", "P"] {
        if amount < 999.5 {
            let decimals = usize::from(!prefix.is_empty() && amount < 99.95);
            return format!("{amount:.decimals$} {prefix}{unit}");
        }
        amount /= 1000.0;
    }
    format!("{amount:.1} E{unit}")
}

pub fn bytes(count: f64) -> String {
    scaled(count, "B")
}

pub fn flops(count: f64) -> String {
    scaled(count, "FLOP")
}

/// `1 row`, `2 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
