//! Progress on standard error. It shows only on a terminal, and leaves nothing behind.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(200);

/// One line that is shown until this is dropped. Drop it before printing anything.
pub struct Progress(ProgressBar);

impl Progress {
    fn step(what: &'static str) -> Self {
        let progress = Self::new(what, "{spinner} {msg}, {elapsed}");
        if !progress.0.is_hidden() {
            progress.0.enable_steady_tick(REDRAW);
        }
        progress
    }

    /// A step that [`set`](Self::set) measures. It starts no thread, so it disturbs no timing.
    pub fn bar(what: &'static str) -> Self {
        Self::new(what, "{msg} {wide_bar} {percent}%, {eta} left")
    }

    fn new(what: &'static str, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are fixed");
        let bar = ProgressBar::no_length().with_style(style).with_message(what);
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn set(&self, done: u64, total: u64) {
        if self.0.length() != Some(total) {
            self.0.set_length(total);
        }
        self.0.set_position(done);
    }
}

/// Shows a step of unknown length, such as "reading", while `work` runs.
pub fn during<R>(what: &'static str, work: impl FnOnce() -> R) -> R {
    let _shown = Progress::step(what);
    work()
}
