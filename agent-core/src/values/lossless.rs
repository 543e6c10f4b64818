//! Finding what JSON would change: NaN and infinities become `null`, and so does `Some(None)`.

use serde::de::DeserializeOwned;
use serde::ser::{self, Error as _, Serialize};
use serde_json::Error as Lost;

use super::error::{Error, ErrorKind, Result};

/// Fails unless `value` can be written as JSON and read back as it is.
pub(crate) fn check_storable<T: Serialize + DeserializeOwned>(value: &T) -> Result<()> {
    // A store wraps the value in levels of its own, which count towards serde_json's limit of 128.
    const STORE_LEVELS: usize = 8;
    let checked = value.serialize(Check { is_in_some: false }).and_then(|()| {
        let json = serde_json::to_string(value)?;
        serde_json::from_str::<T>(&json)?;
        let wrapped = format!("{}{json}{}", "[".repeat(STORE_LEVELS), "]".repeat(STORE_LEVELS));
        serde_json::from_str::<serde_json::Value>(&wrapped).map(drop)
    });
    let unstorable = |why| format!("the value cannot be stored and read back: {why}");
    checked.map_err(|why| Error::new(ErrorKind::Config, unstorable(why)))
}

#[derive(Clone, Copy)]
struct Check {
    is_in_some: bool,
}

impl Check {
    fn require(holds: bool, why: &str) -> Result<(), Lost> {
        if holds { Ok(()) } else { Err(Lost::custom(why)) }
    }
}

/// Writes methods of `Serializer`, grouped by the result that they share.
macro_rules! methods {
    ($this:ident -> $output:ty $body:block $($name:ident($($arg:pat => $type:ty),*))*) => {$(
        fn $name($this, $($arg: $type),*) -> Result<$output, Lost> $body
    )*};
}

type Name = &'static str;

impl ser::Serializer for Check {
    type Ok = ();
    type Error = Lost;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods!(self -> () { Ok(()) }
        serialize_bool(_ => bool) serialize_char(_ => char) serialize_str(_ => &str) serialize_bytes(_ => &[u8])
        serialize_i8(_ => i8) serialize_i16(_ => i16) serialize_i32(_ => i32) serialize_i64(_ => i64)
        serialize_u8(_ => u8) serialize_u16(_ => u16) serialize_u32(_ => u32) serialize_u64(_ => u64)
        serialize_i128(_ => i128) serialize_u128(_ => u128) serialize_unit_variant(_ => Name, _ => u32, _ => Name));
    methods!(self -> () { Self::require(!self.is_in_some, "a `Some` of nothing would become `None`") }
        serialize_none() serialize_unit() serialize_unit_struct(_ => Name));
    methods!(self -> () { Self::require(number.is_finite(), "JSON has no NaN or infinity") }
        serialize_f32(number => f32) serialize_f64(number => f64));
    methods!(self -> Self { Ok(Self { is_in_some: false }) }
        serialize_seq(_ => Option<usize>) serialize_map(_ => Option<usize>) serialize_tuple(_ => usize)
        serialize_struct(_ => Name, _ => usize) serialize_struct_variant(_ => Name, _ => u32, _ => Name, _ => usize)
        serialize_tuple_struct(_ => Name, _ => usize) serialize_tuple_variant(_ => Name, _ => u32, _ => Name, _ => usize));

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Lost> {
        value.serialize(Self { is_in_some: true })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<(), Lost> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, _: Name, value: &T) -> Result<(), Lost>
    where
        T: Serialize + ?Sized,
    {
        value.serialize(Self { is_in_some: false })
    }
}

macro_rules! compounds {
    ($($compound:ident { $($name:ident($($key:ty)?))* })*) => {$(
        impl ser::$compound for Check {
            type Ok = ();
            type Error = Lost;
            $(fn $name<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result<(), Lost> {
                value.serialize(*self)
            })*
            fn end(self) -> Result<(), Lost> {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() } SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() } SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(Name) } SerializeStructVariant { serialize_field(Name) }
    SerializeMap { serialize_key() serialize_value() }
}
