//! The module's settings.

use crate::server::{self, Arg, Loader, Rate, Setting};

/// RedisBloom lowers any higher rate to this.
pub const MAX_RATE: f64 = 0.25;
pub const MAX_EXPANSION: u64 = 32768;

pub static BF_ERROR_RATE: Rate = Rate::new(c"bf-error-rate", 0.01, MAX_RATE);
pub static BF_INITIAL_SIZE: Setting = Setting::new(c"bf-initial-size", 100, 1..=1 << 30);
pub static BF_EXPANSION: Setting = Setting::new(c"bf-expansion-factor", 2, 0..=MAX_EXPANSION);
pub static CF_BUCKET_SIZE: Setting = Setting::new(c"cf-bucket-size", 2, 1..=255)
    .checked(|bucket_size| two_buckets_fit(bucket_size, CF_INITIAL_SIZE.get()));
pub static CF_INITIAL_SIZE: Setting = Setting::new(c"cf-initial-size", 1024, 2..=1 << 30)
    .checked(|size| two_buckets_fit(CF_BUCKET_SIZE.get(), size));
pub static CF_MAX_ITERATIONS: Setting = Setting::new(c"cf-max-iterations", 20, 1..=65535);
pub static CF_EXPANSION: Setting = Setting::new(c"cf-expansion-factor", 1, 0..=MAX_EXPANSION);
pub static CF_MAX_EXPANSIONS: Setting = Setting::new(c"cf-max-expansions", 32, 1..=65536);

/// The most that one key may hold, in bytes; 0 for no limit.
pub static MAX_KEY_SIZE: Setting = Setting::new(c"max-key-size", 0, 0..=i64::MAX as u64);
/// The seconds after which a rebuild that nobody feeds is dropped.
pub static REBUILD_TIMEOUT: Setting = Setting::new(c"rebuild-timeout", 3600, 1..=u32::MAX as u64);

static REDISBLOOM: [&Setting; 7] = [
    &BF_INITIAL_SIZE,
    &BF_EXPANSION,
    &CF_BUCKET_SIZE,
    &CF_INITIAL_SIZE,
    &CF_MAX_ITERATIONS,
    &CF_EXPANSION,
    &CF_MAX_EXPANSIONS,
];

fn two_buckets_fit(bucket_size: u64, size: u64) -> Result<(), &'static str> {
    let fits = size >= 2 * bucket_size;
    fits.then_some(()).ok_or("cf-initial-size must be at least twice cf-bucket-size")
}

/// Registers the settings, RedisBloom's only if its commands are ours.
pub fn register(loader: &Loader, args: &[Arg], redisbloom: bool) -> Result<(), String> {
    // With overcommit the allocator grants any size, and the kernel kills the server later.
    MAX_KEY_SIZE.set(server::memory_allowed() / 2);
    args.chunks(2).try_for_each(apply_load_argument)?;
    loader.add_size(&MAX_KEY_SIZE)?;
    loader.add_own_setting(&REBUILD_TIMEOUT)?;
    if redisbloom {
        loader.add_rate(&BF_ERROR_RATE)?;
        REDISBLOOM.iter().try_for_each(|setting| loader.add_setting(setting))?;
    }
    loader.load_settings(&REDISBLOOM)
}

/// Takes a name and a value from after the path in `loadmodule`.
fn apply_load_argument(pair: &[Arg]) -> Result<(), String> {
    let name = &pair[0];
    let bad = |cause: &str| format!("load argument '{}': {cause}", name.bytes().escape_ascii());
    let value = pair.get(1).ok_or_else(|| bad("it has no value"))?;
    if name.is("bf-error-rate") || name.is("ERROR_RATE") {
        return BF_ERROR_RATE.set(value).map_err(bad);
    }
    let setting = if name.is("INITIAL_SIZE") {
        &BF_INITIAL_SIZE
    } else if name.is("CF_MAX_EXPANSIONS") {
        &CF_MAX_EXPANSIONS
    } else {
        let mut settings = REDISBLOOM.into_iter().chain([&MAX_KEY_SIZE, &REBUILD_TIMEOUT]);
        let setting = settings.find(|setting| name.is(&setting.name.to_string_lossy()));
        setting.ok_or_else(|| bad("there is no such setting"))?
    };
    let (min, max) = (setting.range.start(), setting.range.end());
    let value = value.int_in(min..=max);
    setting.set(value.ok_or_else(|| bad(&format!("give a whole number from {min} to {max}")))?);
    Ok(())
}
