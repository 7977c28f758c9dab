//! How much of a native table's metadata an Iceberg table can hold.

use super::plan::IcebergPlan;
use crate::catalog::{Column, Grant, Grantee, text};
use crate::steps::governance::Metadata;

impl Metadata {
    /// What an Iceberg copy of this native table has.
    pub fn as_iceberg(&self, plan: &IcebergPlan, key_has_nulls: bool) -> Self {
        let is_float = |name| self.column(name).is_some_and(|it| it.base_type() == "FLOAT");
        let keeps_key = !key_has_nulls && !self.primary_key().iter().any(is_float);
        let mut copy = self.clone();
        copy.keys.retain(|key| key.primary && keeps_key);
        copy.grants.others.retain(plan.carries());
        copy.cluster_by.take_if(|_| !plan.partition_by.is_empty());
        for column in &mut copy.columns {
            column.nullable &= !(keeps_key && self.primary_key().contains(&column.name));
            if !keeps_default(column, plan.version) {
                column.default = None;
            }
            column.data_type = column.base_type().to_owned();
        }
        copy
    }
}

impl IcebergPlan {
    /// Which grants the copy gets. A share's consumers have no use for a companion.
    pub fn carries(&self) -> fn(&Grant) -> bool {
        match self.promotes() {
            true => Grant::fits_iceberg,
            false => |grant| grant.fits_iceberg() && !matches!(grant.grantee, Grantee::Share(_)),
        }
    }
}

impl Grant {
    pub fn fits_iceberg(&self) -> bool {
        !matches!(self.grantee, Grantee::Other(_))
            && (self.is_for_reading() || self.is_for_writing() || self.privilege == "APPLYBUDGET")
    }
}

/// Whether the copy keeps this column's default. Iceberg version 3 takes only constants, and an
/// identity would start counting again and repeat its ids.
fn keeps_default(column: &Column, version: u8) -> bool {
    let is_allowed = |default: &String| {
        !default.starts_with("IDENTITY") && (version < 3 || is_constant(default))
    };
    !column.is_semi_structured() && column.default.as_ref().is_some_and(is_allowed)
}

fn is_constant(default: &str) -> bool {
    let is_text =
        matches!(&text::tokens(default)[..], [only] if text::string_value(only.text).is_some());
    is_text
        || default.parse::<f64>().is_ok_and(f64::is_finite)
        || default.to_lowercase().parse::<bool>().is_ok()
}
