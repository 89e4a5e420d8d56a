//! A document as CBOR.

use std::collections::BTreeMap;
use std::convert::Infallible;

use minicbor::data::{Tag, Type};
use minicbor::{Decoder, Encoder};
use overlua_reflect::__private::MAX_NESTING;
use overlua_reflect::{Error, Result};

use super::file::{MAX_SIZE, too_large};
use super::{Document, Item, Name, damaged, word};

/// The host's own state: one CBOR value for each name.
pub(crate) type Host = BTreeMap<String, Vec<u8>>;

const OBJECT: u64 = 6;
const SHARED: u64 = 7;
const CLASS: u64 = 8;
const WIDE: u64 = 9;

/// Room for the deepest reflected value, within the records around it.
const MAX_DEPTH: usize = MAX_NESTING + 16;

/// The most keys of the root and of a record in `shared`. A load searches these for each reference
/// to them, so a longer one would make its time quadratic in the size of the file.
const MOST_KEYS: usize = 64;

/// The entries of the root that describe how a game was set up, and not its state.
pub(super) fn is_bookkeeping(key: Item) -> bool {
    matches!(key, Item::Text(word::LOAD_ORDER | word::FIELD_MAKERS | word::SCRIPT_CLASSES))
}

/// Appends the body of a file to `out`.
pub(crate) fn encode_body(document: &Document, host: &Host, out: Vec<u8>) -> Result<Vec<u8>> {
    encode(document, Some(host), out)
}

/// The bytes that the state hash is taken of.
pub(crate) fn encode_state(document: &Document) -> Result<Vec<u8>> {
    encode(document, None, Vec::new())
}

fn encode(document: &Document, host: Option<&Host>, out: Vec<u8>) -> Result<Vec<u8>> {
    let mut writer = Writer { document, encoder: Encoder::new(out) };
    writer.encoder.writer_mut().reserve(4 * document.items.len());
    let written = writer.body(host);
    let bytes = writer.encoder.into_writer();
    if written.is_ok() && bytes.len() <= MAX_SIZE { Ok(bytes) } else { Err(too_large()) }
}

/// Writing to a `Vec` fails only at the limit.
struct TooLarge;

impl From<minicbor::encode::Error<Infallible>> for TooLarge {
    fn from(_: minicbor::encode::Error<Infallible>) -> Self {
        Self
    }
}

struct Writer<'a> {
    document: &'a Document,
    encoder: Encoder<Vec<u8>>,
}

impl Writer<'_> {
    fn body(&mut self, host: Option<&Host>) -> Result<(), TooLarge> {
        let document = self.document;
        let root = document.map(document.root).iter();
        let root = root.filter(|[key, _]| host.is_some() || !is_bookkeeping(*key));
        self.encoder.map(root.clone().count() as u64 + 1 + u64::from(host.is_some()))?;
        root.flatten().try_for_each(|item| self.item(*item))?;
        self.text(word::SHARED)?;
        self.encoder.array(document.shared.len() as u64)?;
        document.shared.iter().try_for_each(|item| self.item(*item))?;
        if let Some(host) = host {
            self.text(word::HOST)?;
            self.encoder.map(host.len() as u64)?;
            for (name, value) in host {
                self.encoder.str(name)?.bytes(value)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn text(&mut self, name: Name) -> Result<(), TooLarge> {
        let bytes = self.document.bytes(name);
        // One string may stand in many places, so the body can be far larger than the document.
        if self.encoder.writer().len() > MAX_SIZE {
            return Err(TooLarge);
        }
        if bytes.is_ascii() || str::from_utf8(bytes).is_ok() {
            self.encoder.str_len(bytes.len() as u64)?.writer_mut().extend_from_slice(bytes);
        } else {
            self.encoder.bytes(bytes)?;
        }
        Ok(())
    }

    fn item(&mut self, item: Item) -> Result<(), TooLarge> {
        let encoder = &mut self.encoder;
        match item {
            Item::Nil => encoder.null()?,
            Item::Bool(value) => encoder.bool(value)?,
            Item::Int(value) => encoder.i64(value)?,
            // The sign and payload of a NaN differ between processors.
            Item::Float(value) if value.is_nan() => encoder.f32(f32::from_bits(0x7fc0_0000))?,
            Item::Float(value) if f64::from(value as f32) == value => encoder.f32(value as f32)?,
            Item::Float(value) => encoder.f64(value)?,
            Item::Object(id) => encoder.tag(Tag::new(OBJECT))?.u64(id)?,
            Item::Shared(index) => encoder.tag(Tag::new(SHARED))?.u32(index)?,
            Item::Text(name) => return self.text(name),
            Item::Class(name) | Item::Wide(name) => {
                encoder.tag(Tag::new(if matches!(item, Item::Class(_)) { CLASS } else { WIDE }))?;
                return self.text(name);
            }
            Item::List(span) | Item::Map(span) => {
                let items = &self.document.items[span.range()];
                match item {
                    Item::List(_) => encoder.array(items.len() as u64)?,
                    _ => encoder.map(items.len() as u64 / 2)?,
                };
                return items.iter().try_for_each(|item| self.item(*item));
            }
            Item::Unsettled(..) | Item::Lost(_) => unreachable!("the document has been renumbered"),
        };
        Ok(())
    }
}

/// Reads the body of a file.
pub(crate) fn decode_body(bytes: &[u8]) -> Result<(Document, Host)> {
    let (mut document, shared_needed) = decode(bytes)?;
    let body = document.root;
    if !matches!(document.get(body, word::OBJECTS), Item::Map(_)) {
        return Err(document.bad_field(word::OBJECTS));
    }
    document.shared = document.list(document.get(body, word::SHARED)).to_vec();
    if shared_needed > document.shared.len() as u64 {
        return Err(damaged("it refers to a shared value that it lacks"));
    }
    if document.shared.iter().chain([&body]).any(|it| document.map(*it).len() > MOST_KEYS) {
        return Err(damaged(format_args!("a record has more than {MOST_KEYS} keys")));
    }
    let mut host = Host::new();
    for (name, value) in document.named(document.get(body, word::HOST)) {
        let Item::Text(value) = value else { return Err(document.bad_field(word::HOST)) };
        host.insert(name.into(), document.bytes(value).into());
    }
    let start = document.begin();
    for entry in document.map(body).to_vec() {
        if !matches!(entry[0], Item::Text(word::SHARED | word::HOST)) {
            entry.into_iter().for_each(|item| document.push(item));
        }
    }
    document.root = document.end_map(start);
    Ok((document, host))
}

/// Reads one value of the host's as the root of a document. It fails if that nests too deeply.
pub(crate) fn decode_one(bytes: &[u8]) -> Result<Document> {
    match decode(bytes)? {
        (document, 0) => Ok(document),
        _ => Err(damaged("the host's state refers to a shared value")),
    }
}

/// Also gives how many shared values the document must have.
fn decode(bytes: &[u8]) -> Result<(Document, u64)> {
    let decoder = Decoder::new(bytes);
    let mut reader = Reader { decoder, document: Document::new(), shared_needed: 0 };
    reader.document.root = reader.item(0).map_err(|error| error.0)?;
    if reader.decoder.position() != bytes.len() {
        return Err(damaged("there is more after its end"));
    }
    Ok((reader.document, reader.shared_needed))
}

struct Malformed(Error);

impl From<minicbor::decode::Error> for Malformed {
    #[cold]
    fn from(error: minicbor::decode::Error) -> Self {
        Self(damaged(error))
    }
}

/// Memory grows only with the items that have been read, whatever a length says.
struct Reader<'a> {
    decoder: Decoder<'a>,
    document: Document,
    shared_needed: u64,
}

impl Reader<'_> {
    fn item(&mut self, depth: usize) -> Result<Item, Malformed> {
        let Self { decoder, document, .. } = self;
        Ok(match decoder.datatype()? {
            Type::String => document.text(decoder.str()?),
            Type::Bytes => document.text(decoder.bytes()?),
            Type::U8 | Type::U16 | Type::U32 | Type::I8 | Type::I16 | Type::I32 => {
                Item::Int(decoder.i64()?)
            }
            Type::U64 | Type::I64 | Type::Int => document.integer(decoder.int()?.into()),
            Type::F32 | Type::F64 => Item::Float(decoder.f64()?),
            Type::Bool => Item::Bool(decoder.bool()?),
            Type::Null => decoder.null().map(|()| Item::Nil)?,
            Type::Tag => self.tagged()?,
            Type::Array | Type::ArrayIndef => {
                let length = decoder.array()?;
                let start = document.begin();
                self.items(length, 1, depth)?;
                self.document.end_list(start)
            }
            Type::Map | Type::MapIndef => {
                let length = decoder.map()?;
                let start = document.begin();
                self.items(length, 2, depth)?;
                self.document.end_plain_map(start)
            }
            other => {
                return Err(Malformed(damaged(format_args!("it has a value of type {other}"))));
            }
        })
    }

    /// Reads `length` groups of `width` items, or those up to a break.
    #[inline]
    fn items(&mut self, length: Option<u64>, width: usize, depth: usize) -> Result<(), Malformed> {
        if depth == MAX_DEPTH {
            return Err(Malformed(damaged(format_args!("it nests more than {MAX_DEPTH} deep"))));
        }
        for _ in 0..length.unwrap_or(u64::MAX) {
            if length.is_none() && self.decoder.datatype()? == Type::Break {
                self.decoder.set_position(self.decoder.position() + 1);
                break;
            }
            for _ in 0..width {
                let item = self.item(depth + 1)?;
                self.document.push(item);
            }
        }
        Ok(())
    }

    fn tagged(&mut self) -> Result<Item, Malformed> {
        let Self { decoder, document, .. } = self;
        Ok(match decoder.tag()?.as_u64() {
            OBJECT => Item::Object(decoder.u64()?),
            SHARED => {
                let index = decoder.u32()?;
                self.shared_needed = self.shared_needed.max(u64::from(index) + 1);
                Item::Shared(index)
            }
            CLASS => Item::Class(document.name(decoder.str()?)),
            WIDE => Item::Wide(document.name(decoder.str()?)),
            // CBOR's own large integers, which serde may write for the host.
            2 | 3 => document.text(decoder.bytes()?),
            other => {
                return Err(Malformed(damaged(format_args!("it has the unknown tag {other}"))));
            }
        })
    }
}
