//! Times every operation of the filters and their wrappers, on the inputs of `bench/command`.
//!
//! A structure takes all but the last of the keys in batches. Then it is asked about a sample, half
//! from the start and half from those last keys, which it then takes one by one.

use std::hash::Hash;
use std::hint::black_box;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use seenit::foreign::{ClassicBloom, Format, KeyEncoding};
use seenit::{
    AsKey, Bloom, Cuckoo, Encode, Filter, FilterSpec, Guard, KeySet, Memory, SharedFilter,
    SharedSet, TopK, TopKSpec, Window,
};
use seenit_bench::{Input, Kind, Layout, warm_memory};

use crate::Options;
use crate::keys::BATCH;
use crate::membership::{Quotient, each, fastbloom, qfilter};
use crate::race::{Racer, median};
use crate::threads::{STRIDE, in_two};

const RATE: f64 = 0.01;
const SPAN: Duration = Duration::from_secs(3600);
/// The most keys that are taken one by one.
const SAMPLE: usize = 250_000;
/// A small input is timed again and again, until this many keys have gone through.
const LEAST_KEYS: usize = 100_000;

const BATCHES: &str = "insert / query, in batches";
const SINGLES: &str = "insert / query, one by one";

/// A kind of input.
#[derive(Clone, Copy)]
pub enum Stream {
    /// A quarter of its keys are repeats.
    Of(Kind),
    /// One UUID, again and again.
    Equal,
}

impl Stream {
    pub fn parse(name: &str) -> Result<Self, String> {
        if name == "equal" { Ok(Self::Equal) } else { Kind::from_str(name, true).map(Self::Of) }
    }

    fn name(self) -> String {
        let Self::Of(kind) = self else { return "equal".into() };
        kind.to_possible_value().expect("every kind has a name").get_name().into()
    }

    fn input(self, lines: u64) -> Input {
        let (kind, distinct) = match self {
            Self::Of(kind) => (kind, lines - lines / 4),
            Self::Equal => (Kind::Uuids, 1),
        };
        Input { kind, layout: Layout::Lines, lines, distinct, seed: 1 }
    }
}

/// A structure, some of its operations, and the nanoseconds a key that each took.
type Row = (&'static str, &'static str, Vec<f64>);

/// Gives what `work` made, and the nanoseconds that it took for each of `keys`.
fn timed<T>(keys: usize, work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    let made = black_box(work());
    (made, started.elapsed().as_nanos() as f64 / keys as f64)
}

/// How many answers are true, and the nanoseconds a key.
fn tally<K>(keys: &[K], stride: usize, mut call: impl FnMut(&[K], &mut [bool])) -> (usize, f64) {
    let answers = &mut vec![true; stride.min(keys.len())];
    let count = |keys: &[K]| {
        let answers = &mut answers[..keys.len()];
        call(keys, answers);
        answers.iter().fold(0u32, |count, &answer| count + u32::from(answer)) as usize
    };
    timed(keys.len(), || keys.chunks(stride).map(count).sum())
}

fn tally_each<K>(keys: &[K], mut call: impl FnMut(&K) -> bool) -> (usize, f64) {
    tally(keys, BATCH, |keys, answers| each(keys, answers, &mut call))
}

/// qfilter, adding a key only if it tests absent, as ours do here.
struct Absent(Quotient);

impl Racer for Absent {
    fn insert<K: Hash>(&mut self, keys: &[K], new: &mut [bool]) {
        each(keys, new, |key| self.0.insert(key).unwrap());
    }

    fn query<K: AsKey + Hash + Sync>(&self, keys: &[K], found: &mut [bool]) {
        self.0.query(keys, found);
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

/// One pass of every structure over one input.
struct Survey<'a, K> {
    early: &'a [K],
    late: &'a [K],
    sample: Vec<K>,
    options: &'a Options,
    rows: Vec<Row>,
    name: &'static str,
}

impl<'a, K: AsKey + Copy + Hash + Ord + Sync> Survey<'a, K> {
    fn run(keys: &'a [K], options: &'a Options) -> Vec<Row> {
        let (early, late) = keys.split_at(keys.len() - SAMPLE.min(keys.len() / 4));
        let sample = early.iter().zip(late).flat_map(|(&old, &new)| [old, new]).collect();
        let mut survey = Self { early, late, sample, options, rows: Vec::new(), name: "" };
        let capacity = keys.len() as u64;
        let (fixed, growing) = (FilterSpec::fixed(capacity, RATE), FilterSpec::growing(RATE));
        survey.of("fastbloom", |survey| survey.peer(fastbloom(capacity, RATE)));
        survey.of("`Bloom`", |survey| survey.bloom(fixed));
        survey.of("`Bloom`, growing", |survey| survey.bloom(growing));
        survey.of("qfilter", |survey| survey.peer(Absent(qfilter(capacity, RATE))));
        survey.of("`Cuckoo`", |survey| survey.cuckoo(fixed));
        survey.of("`Cuckoo`, growing", |survey| survey.cuckoo(growing));
        survey.of("`ClassicBloom`, Guava's", |survey| survey.classic(capacity));
        survey.of("`SharedFilter<Bloom>`", |survey| survey.shared_filter::<Bloom>(fixed));
        survey.of("`SharedFilter<Cuckoo>`", |survey| survey.shared_filter::<Cuckoo>(fixed));
        survey.of("`SharedSet`", Self::shared_set);
        survey.of("`Window<Bloom>`", |survey| {
            let spec = FilterSpec::fixed(capacity / 2, RATE);
            survey.window(Window::<Bloom>::approximate(spec, SPAN, &Memory::default()).unwrap());
        });
        survey.of("`Window<KeySet>`", |survey| {
            survey.window(Window::new(KeySet::new(), SPAN).unwrap())
        });
        survey.of("`Guard`", |survey| survey.guard(capacity));
        survey.of("heavykeeper", Self::heavykeeper);
        survey.of("`TopK`", Self::top_k);
        survey.rows
    }

    fn of(&mut self, name: &'static str, work: impl FnOnce(&mut Self)) {
        if !self.options.leaves_out(name) {
            let length = self.early[0].with_key(|key| key.to_vec().len());
            let bytes = if name.contains("Set") { 32 + length } else { 16 };
            warm_memory(bytes * self.early.len()).expect("the structures need this much too");
            self.name = name;
            work(self);
        }
    }

    fn note<const N: usize>(&mut self, operations: &'static str, times: [f64; N]) {
        self.rows.push((self.name, operations, times.into()));
    }

    /// Times an operation on a whole structure, for each key that it has taken.
    fn whole<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        timed(self.early.len() + self.late.len(), work)
    }

    /// Times the four ways to add and ask, and checks that they agree and lose no key.
    fn membership<S>(
        &mut self,
        (set, stride): (&mut S, usize),
        mut insert_many: impl FnMut(&mut S, &[K], &mut [bool]),
        query_many: impl Fn(&S, &[K], &mut [bool]),
        insert: impl Fn(&mut S, &K) -> bool,
        query: impl Fn(&S, &K) -> bool,
    ) {
        let filling = tally(self.early, stride, |keys, new| insert_many(set, keys, new)).1;
        let (found, asking) =
            tally(&self.sample, stride, |keys, found| query_many(set, keys, found));
        let (found_singly, asking_singly) = tally_each(&self.sample, |key| query(set, key));
        let adding = tally_each(self.late, |key| insert(set, key)).1;
        let held = tally(&self.sample, stride, |keys, found| query_many(set, keys, found)).0;
        assert_eq!((found, held), (found_singly, self.sample.len()), "{}", self.name);
        self.note(BATCHES, [filling, asking]);
        self.note(SINGLES, [adding, asking_singly]);
    }

    fn peer(&mut self, mut peer: impl Racer) {
        let adding = tally(self.early, BATCH, |keys, new| peer.insert(keys, new)).1;
        let asking = tally(&self.sample, BATCH, |keys, found| peer.query(keys, found)).1;
        self.note(SINGLES, [adding, asking]);
    }

    fn filter<F: Filter + Clone>(&mut self, spec: FilterSpec) -> F {
        let mut filter = F::from_spec(spec, &Memory::default()).unwrap();
        self.membership(
            (&mut filter, BATCH),
            |filter, keys, new| filter.try_insert_many(keys, new).unwrap(),
            |filter, keys, found| filter.may_contain_many(keys, found),
            |filter, key| filter.try_insert(key).unwrap(),
            |filter, key| filter.may_contain(key),
        );
        let (mut copy, cloning) = self.whole(|| filter.clone());
        let clearing = self.whole(|| copy.clear()).1;
        drop(copy);
        let (rate, rating) = self.whole(|| filter.current_rate());
        assert!(rate <= RATE);
        let [writing, reading] = self.round_trip(&filter);
        self.note(
            "`clone` / `clear` / `current_rate` / `to_bytes` / `from_bytes`",
            [cloning, clearing, rating, writing, reading],
        );
        filter
    }

    fn round_trip<T: Encode>(&self, value: &T) -> [f64; 2] {
        let (bytes, writing) = self.whole(|| value.to_bytes());
        [writing, self.whole(|| T::from_bytes(&bytes).unwrap()).1]
    }

    fn bloom(&mut self, spec: FilterSpec) {
        let filter: Bloom = self.filter(spec);
        if !spec.grows() {
            let mut union = filter.clone();
            let uniting = self.whole(|| union.union_with(&filter).unwrap()).1;
            self.note(
                "`union_with` / `estimated_len`",
                [uniting, self.whole(|| union.estimated_len()).1],
            );
        }
    }

    fn cuckoo(&mut self, spec: FilterSpec) {
        let mut filter: Cuckoo = self.filter(spec);
        let adding = timed(self.late.len(), || filter.add_many(self.late).unwrap()).1;
        let (counted, counting) = tally_each(self.late, |key| filter.count(key) > 0);
        let (removed, removing) = tally_each(self.late, |key| filter.remove(key));
        assert_eq!([counted, removed], [self.late.len(); 2]);
        self.note("`add_many` / `count` / `remove`", [adding, counting, removing]);
    }

    fn classic(&mut self, capacity: u64) {
        self.membership(
            (
                &mut ClassicBloom::new(Format::Guava(KeyEncoding::Utf8), capacity, RATE).unwrap(),
                BATCH,
            ),
            |filter, keys, new| filter.insert_many(keys, new).unwrap(),
            |filter, keys, found| filter.may_contain_many(keys, found).unwrap(),
            |filter, key| filter.insert(key).unwrap(),
            |filter, key| filter.may_contain(key).unwrap(),
        );
    }

    fn shared_filter<F: Filter + Send + Sync>(&mut self, spec: FilterSpec) {
        self.membership(
            (&mut SharedFilter::<F>::from_spec(spec, &Memory::default()).unwrap(), STRIDE),
            |filter, keys, new| {
                in_two(keys, new, |keys, new| filter.insert_many(keys, new).unwrap())
            },
            |filter, keys, found| {
                in_two(keys, found, |keys, found| filter.may_contain_many(keys, found))
            },
            |filter, key| filter.insert(key).unwrap(),
            |filter, key| filter.may_contain(key),
        );
    }

    fn shared_set(&mut self) {
        let mut set = SharedSet::new();
        self.membership(
            (&mut set, STRIDE),
            |set, keys, new| in_two(keys, new, |keys, new| set.try_insert_many(keys, new).unwrap()),
            |set, keys, found| in_two(keys, found, |keys, found| set.contains_many(keys, found)),
            |set, key| set.insert(key),
            |set, key| set.contains(key),
        );
        let (copy, copying) = self.whole(|| set.to_set().unwrap());
        assert_eq!(copy.len(), set.len());
        self.note("`to_set` / `remove`", [copying, tally_each(self.late, |key| set.remove(key)).1]);
    }

    /// The batches take one span, so that the window ends with five generations and loses none.
    fn window<S: seenit::Seen>(&mut self, mut window: Window<S>) {
        let (total, mut done) = (self.early.len(), 0);
        self.membership(
            (&mut window, BATCH.min(total / 4)),
            |window, keys, new| {
                window.insert_many(keys, new, SPAN.mul_f64(done as f64 / total as f64)).unwrap();
                done += keys.len();
            },
            |window, keys, found| window.may_contain_many(keys, found, SPAN),
            |window, key| window.insert(key, black_box(SPAN)).unwrap(),
            |window, key| window.may_contain(key, black_box(SPAN)),
        );
    }

    fn guard(&mut self, capacity: u64) {
        let guard = Guard::new(Bloom::new(capacity, RATE).unwrap());
        let filling = tally(self.early, BATCH, |keys, _| guard.add_many(keys).unwrap()).1;
        let get = |key: &K| guard.get(key, || Ok::<_, ()>(None), || Ok(Some(()))) == Ok(Some(()));
        let (found, getting) = tally_each(&self.sample, get);
        let adding = tally_each(self.late, |key| guard.add(key).is_ok()).1;
        let rebuilding = timed(self.early.len(), || {
            let mut rebuild = guard.rebuild(Bloom::new(capacity, RATE).unwrap()).unwrap();
            rebuild.fill(self.early).unwrap();
            rebuild.finish().unwrap()
        });
        assert!(found >= self.late.len() && guard.stats().passed == found as u64);
        self.note(
            "`add_many` / `add` / `get` / `rebuild`",
            [filling, adding, getting, rebuilding.1],
        );
    }

    fn heavykeeper(&mut self) {
        let mut top =
            heavykeeper::BucketedTopK::<K>::new(100, TopKSpec::new(100).cells as usize / 8, 4, 0.9);
        let adding = timed(self.early.len(), || self.early.iter().for_each(|key| top.add(key, 1)));
        self.note("`add`", [adding.1]);
    }

    fn top_k(&mut self) {
        let mut top = TopK::new(100).unwrap();
        let filling = tally(self.early, BATCH, |keys, _| top.add_many(keys, |_, _| {}).unwrap()).1;
        let adding = tally_each(self.late, |key| top.add(key).is_ok()).1;
        let weighing = tally_each(self.late, |key| top.add_by(key, 3).is_ok()).1;
        let counting = tally_each(&self.sample, |key| top.count(key) > 0).1;
        assert!(top.list().iter().all(|&(key, count)| top.count(key) == count));
        self.note("`add_many` / `add` / `add_by` / `count`", [filling, adding, weighing, counting]);
    }
}

/// The median of each time over as many passes as the input needs.
fn column<K: AsKey + Copy + Hash + Ord + Sync>(keys: &[K], options: &Options) -> Vec<Row> {
    let passes =
        Vec::from_iter((0..LEAST_KEYS.div_ceil(keys.len())).map(|_| Survey::run(keys, options)));
    let mut rows = passes[0].clone();
    for (row, (_, _, times)) in rows.iter_mut().enumerate() {
        for (at, time) in times.iter_mut().enumerate() {
            *time = median(passes.iter().map(|pass| pass[row].2[at]));
        }
    }
    rows
}

fn measure(input: Input, options: &Options) -> Vec<Row> {
    let mut text = Vec::new();
    input.write(&mut text).expect("a vector takes any bytes");
    let lines = text.split(|&byte| byte == b'\n').take(input.lines as usize);
    if !input.kind.is_integer() {
        return column(&Vec::from_iter(lines), options);
    }
    let number = |line| str::from_utf8(line).ok()?.parse().ok();
    let numbers: Vec<u64> = lines.map(|line| number(line).expect("they are integers")).collect();
    drop(text);
    column(&numbers, options)
}

/// Prints a Markdown table for each number of keys, with a column for each input.
pub fn run(options: &Options) {
    for &keys in &options.keys {
        let inputs = options.inputs.iter();
        let columns = Vec::from_iter(inputs.clone().map(|it| measure(it.input(keys), options)));
        let names: String = inputs.map(|stream| format!(" {} |", stream.name())).collect();
        println!(
            "\n| {keys:e} keys | Operations |{names}\n| --- | --- |{}",
            " ---: |".repeat(columns.len())
        );
        for (row, (structure, operations, _)) in columns[0].iter().enumerate() {
            print!("| {structure} | {operations} |");
            for column in &columns {
                let show = |&time: &f64| format!("{time:.*}", usize::from(time < 9.95));
                print!(" {} |", Vec::from_iter(column[row].2.iter().map(show)).join(" / "));
            }
            println!();
        }
    }
}
