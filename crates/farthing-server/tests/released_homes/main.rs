//! Homes that released binaries wrote must open whole, and their unfinished purchases must resume.
//!
//! `interop/homes/generate.mjs` writes the fixtures in `farthing-store/tests/homes`. A released fixture never changes.

/// Declares a test for each released format and each named `async fn(format: u32)`.
macro_rules! test_each_format {
    ($($test:ident),+ $(,)?) => {
        $(mod $test {
            #[tokio::test]
            async fn format_5() {
                super::$test(5).await;
            }

            #[tokio::test]
            async fn format_6() {
                super::$test(6).await;
            }
        })+
    };
}

mod fixture;
mod opening;
mod pending;
mod transport;
mod waiting;
