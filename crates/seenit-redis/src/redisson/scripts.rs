//! The Lua scripts that check a Redisson filter's config and use its bits in one step.

/// Starts each script. KEYS are the bits and the config, and ARGV opens with the size and hashes.
macro_rules! prelude {
    () => {
        "local config = redis.call('HMGET', KEYS[2], 'size', 'hashIterations')
local is_same = config[1] == ARGV[1] and config[2] == ARGV[2]
"
    };
}

/// The other arguments: whether to add, whether the bits must exist, the sample's last byte, the
/// most bits that may be set in it, and the indexes. Gives a digit for each key: 1 if it was there.
pub const APPLY: &str = concat!(
    prelude!(),
    "if not is_same then return redis.error_reply('CHANGED config') end
if ARGV[4] == '1' and redis.call('EXISTS', KEYS[1]) == 0 then return redis.error_reply('GONE bits') end
local adds, call, n = ARGV[3] == '1', {'BITFIELD_RO', KEYS[1]}, 2
if adds then
  local ones = redis.call('BITCOUNT', KEYS[1], 0, ARGV[5])
  if ones > tonumber(ARGV[6]) then return redis.error_reply('OVERFULL ' .. ones) end
  call[1] = 'BITFIELD'
end
for i = 7, #ARGV do
  call[n + 1], call[n + 2], call[n + 3] = adds and 'SET' or 'GET', 'u1', ARGV[i]
  n = n + 3
  if adds then n = n + 1; call[n] = '1' end
end
local bits, hashes, answers = redis.call(unpack(call)), tonumber(ARGV[2]), {}
for key = 1, #bits / hashes do
  answers[key] = '1'
  for i = (key - 1) * hashes + 1, key * hashes do
    if bits[i] == 0 then answers[key] = '0'; break end
  end
end
return table.concat(answers)"
);

/// Writes the config if there is none, from the capacity and rate in ARGV.
macro_rules! create {
    () => {
        "if not config[1] then
  if redis.call('EXISTS', KEYS[1]) == 1 then return redis.error_reply('TAKEN name') end
  redis.call('HSET', KEYS[2], 'size', ARGV[1], 'hashIterations', ARGV[2],
    'expectedInsertions', ARGV[3], 'falseProbability', ARGV[4])
end
"
    };
}

pub const CREATE: &str = concat!(prelude!(), create!(), "return 1");

/// Also takes an upload as the third key, and its length.
pub const MERGE: &str = concat!(
    prelude!(),
    "if config[1] and not is_same then return redis.error_reply('CHANGED config') end
if redis.call('STRLEN', KEYS[3]) ~= tonumber(ARGV[5]) then return redis.error_reply('LOST upload') end
",
    create!(),
    "local life = redis.call('PTTL', KEYS[2])
redis.call('BITOP', 'OR', KEYS[1], KEYS[1], KEYS[3])
if life > 0 then redis.call('PEXPIRE', KEYS[1], life) end
return redis.call('DEL', KEYS[3])"
);
