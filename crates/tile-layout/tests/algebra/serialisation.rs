//! Serde, which must refuse whatever the constructors refuse.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tile_layout::{Geometry, MatrixLayout, StoragePartitioning, Tiling};

use crate::notation::{geometry, partitioning};

fn check_round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T, json: &str) {
    assert_eq!(serde_json::to_string(&value).unwrap(), json);
    assert_eq!(serde_json::from_str::<T>(json).unwrap(), value);
}

fn check_refused<T: DeserializeOwned + Debug>(json: &str, reason: &str) {
    let message = serde_json::from_str::<T>(json).unwrap_err().to_string();
    assert!(message.contains(reason), "{message}");
}

#[test]
fn layouts_round_trip() {
    check_round_trip(partitioning("[K4 | N K]"), r#"{"tiles":[[2,4]],"order":[1,2]}"#);
    check_round_trip(geometry("2:4 4:1; tiling 2"), r#"{"dims":[[2,4],[4,1]],"tiling":[2]}"#);
    check_round_trip(geometry("4:1"), r#"{"dims":[[4,1]],"tiling":[]}"#);
    check_round_trip(MatrixLayout::ColMajor, r#""ColMajor""#);
}

#[test]
fn invalid_layouts_are_refused() {
    check_refused::<StoragePartitioning>(r#"{"tiles":[[2,0]],"order":[2]}"#, "count of 0");
    check_refused::<StoragePartitioning>(r#"{"tiles":[],"order":[2,2]}"#, "the order [K K]");
    check_refused::<Tiling>("[2,0]", "not 2,0");
    check_refused::<Geometry>(r#"{"dims":[[4,1]],"tiling":[2]}"#, "needs more dims");
}
