//! Continues a stream from a checkpoint that `thinrank track --model` saved.
//!
//! Three semihosted files simulate flash, the sensors and the radio. See `host-runner resume`.
#![no_std]
#![no_main]

#[cfg(target_arch = "arm")]
use cortex_m as _;
use defmt_semihosting as _;
#[cfg(target_arch = "riscv32")]
use riscv as _;

use semihosting::fs::File;
use semihosting::io::{Read, Write};
use static_cell::ConstStaticCell;
use thinrank::stream::tracker::{Shape, Tracker};
use thinrank::{Need, Storage};

/// A checkpoint stores its own shape, which must not exceed this one.
const MAX_SHAPE: Shape = Shape { channels: 128, rank: 16 };
const NEED: Need = MAX_SHAPE.need();
const NAME_BYTES: usize = 64 * MAX_SHAPE.channels;
const PAGE_BYTES: usize = MAX_SHAPE.saved_len::<f32>(&[]) + NAME_BYTES;

static MEMORY: ConstStaticCell<Storage<f32, { NEED.reals }, { NEED.indices }>> =
    ConstStaticCell::new(Storage::new());
static FLASH_PAGE: ConstStaticCell<[u8; PAGE_BYTES]> = ConstStaticCell::new([0; PAGE_BYTES]);

fn resume_stream(checkpoint: &[u8], mut sensors: File, mut radio: File) -> thinrank::Result<()> {
    let mut tracker = Tracker::<f32>::restore(checkpoint, MEMORY.take().workspace())?;
    defmt::info!("restored {}, {}", tracker.shape(), tracker.report());
    let channels = tracker.shape().channels;
    let (mut packet, mut frame) = ([[0; 4]; MAX_SHAPE.channels], [0.0; MAX_SHAPE.channels]);
    let (packet, frame) = (&mut packet[..channels], &mut frame[..channels]);
    while sensors.read_exact(packet.as_flattened_mut()).is_ok() {
        frame
            .iter_mut()
            .zip(&*packet)
            .for_each(|(value, bytes)| *value = f32::from_le_bytes(*bytes));
        let values = tracker.update(frame)?.values();
        packet.iter_mut().zip(values).for_each(|(bytes, value)| *bytes = value.to_le_bytes());
        radio.write_all(packet.as_flattened()).expect("failed to write the frame");
    }
    defmt::info!("finished with {}", tracker.report());
    Ok(())
}

#[board::entry]
fn main() -> ! {
    let open_file = |name| File::open(name).expect("failed to open an input file");
    let page = FLASH_PAGE.take();
    let length = open_file(c"checkpoint").read(page).expect("failed to read the checkpoint");
    let radio = File::create(c"estimates").expect("failed to create the output file");
    if let Err(error) = resume_stream(&page[..length], open_file(c"frames"), radio) {
        defmt::error!("{}", error);
        semihosting::process::exit(1);
    }
    semihosting::process::exit(0)
}
