//! The kernels that have passed the GPU kit. `cargo xtask gpu-report` writes the lines.

/// Each kernel, with a card that it passed on.
#[rustfmt::skip]
const PASSED: &[(&str, &str)] = &[
];

pub(super) const fn is_proven(name: &str) -> bool {
    is_in(PASSED, name)
}

const fn is_in(list: &[(&str, &str)], name: &str) -> bool {
    let mut index = 0;
    while index < list.len() && !list[index].0.eq_ignore_ascii_case(name) {
        index += 1;
    }
    index < list.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_name_is_proven() {
        let list = [("csr-wide-staged", "card"), ("sell-32", "card")];
        assert!(is_in(&list, "sell-32") && !is_in(&list, "csr-wide") && !is_in(&list, "card"));
    }
}
