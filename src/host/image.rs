//! Making a picture fit to send to a model.

use std::io::Cursor;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::{file, lock};

pub const MAX_FILE_BYTES: u64 = 30_000_000;
const MAX_PIXELS: u64 = 64_000_000;
/// Providers scale down or refuse what is larger than these two.
const MAX_SIDE_PIXELS: u32 = 2000;
const MAX_IMAGE_BYTES: usize = 3_500_000;
const JPEG_QUALITY: u8 = 85;

/// A decoded photo takes tens of megabytes, so calls that run side by side decode one at a time.
static DECODING: Mutex<()> = Mutex::new(());

#[derive(Debug)]
pub struct Picture {
    pub media_type: &'static str,
    pub base64: String,
}

pub fn load(path: &Path) -> Result<Picture> {
    let picture = || prepare(&file::read(path, MAX_FILE_BYTES)?);
    picture().with_context(|| format!("cannot attach {}", path.display()))
}

/// Checks that `bytes` are a whole picture, and shrinks it if need be. It may take a while.
pub fn prepare(bytes: &[u8]) -> Result<Picture> {
    let format = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled);
    let format = format.context("it is not a PNG, JPEG, GIF or WebP image")?;
    let _decoding = lock(&DECODING);
    let damaged = "the image is damaged";
    let reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut decoder = reader.into_decoder().context(damaged)?;
    let (width, height) = decoder.dimensions();
    ensure!(
        u64::from(width) * u64::from(height) <= MAX_PIXELS,
        "at {width}x{height} it has more than {} megapixels; scale it down",
        MAX_PIXELS / 1_000_000
    );
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).context(damaged)?;

    let oversized = width.max(height) > MAX_SIDE_PIXELS;
    // Local servers read only these two formats, and no server turns a photo upright.
    let is_usual = matches!(format, ImageFormat::Png | ImageFormat::Jpeg);
    let is_upright = orientation == Orientation::NoTransforms;
    if is_usual && is_upright && !oversized && bytes.len() <= MAX_IMAGE_BYTES {
        return Ok(picture(format, bytes));
    }
    if oversized {
        image = image.thumbnail(MAX_SIDE_PIXELS, MAX_SIDE_PIXELS);
    }
    image.apply_orientation(orientation);
    let mut encoded = Vec::new();
    if format != ImageFormat::Jpeg {
        image.write_to(Cursor::new(&mut encoded), ImageFormat::Png)?;
        if encoded.len() <= MAX_IMAGE_BYTES {
            return Ok(picture(ImageFormat::Png, &encoded));
        }
        encoded.clear();
    }
    JpegEncoder::new_with_quality(&mut encoded, JPEG_QUALITY).encode_image(&image.to_rgb8())?;
    Ok(picture(ImageFormat::Jpeg, &encoded))
}

fn picture(format: ImageFormat, bytes: &[u8]) -> Picture {
    Picture { media_type: format.to_mime_type(), base64: STANDARD.encode(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn png(width: u32, height: u32) -> Vec<u8> {
        let mut bytes = Vec::new();
        let image = DynamicImage::new_luma8(width, height);
        image.write_to(Cursor::new(&mut bytes), ImageFormat::Png).unwrap();
        bytes
    }

    #[test]
    fn a_small_picture_is_kept_and_a_large_one_shrunk() {
        assert_eq!(prepare(&png(8, 8)).unwrap().base64, STANDARD.encode(png(8, 8)));
        let shrunk = STANDARD.decode(prepare(&png(4000, 10)).unwrap().base64).unwrap();
        let shrunk = image::load_from_memory(&shrunk).unwrap();
        assert_eq!((shrunk.width(), shrunk.height()), (2000, 5));
    }

    #[test]
    fn what_is_no_whole_picture_is_refused() {
        assert!(prepare(b"hello").unwrap_err().to_string().contains("not a PNG"));
        assert!(prepare(&png(64, 64)[..50]).unwrap_err().to_string().contains("damaged"));
    }
}
