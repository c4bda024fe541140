import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.BloomFilter;
import com.google.common.hash.Funnel;
import com.google.common.hash.Funnels;
import java.io.*;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.zip.CRC32;
import java.util.zip.CheckedOutputStream;

/** Guava's BloomFilter as a command. The script `build` gives its usage. */
public class GuavaPeer {
    public static void main(String[] args) throws IOException {
        if (args[0].equals("race")) {
            race(Integer.parseInt(args[1]), Long.parseLong(args[2]), args[3]);
            return;
        }
        boolean adds = args[0].equals("add");
        switch (args[2]) {
            case "utf8" -> run(adds, args[1], Funnels.stringFunnel(UTF_8), line -> line);
            case "utf16le" -> run(adds, args[1], Funnels.unencodedCharsFunnel(), line -> line);
            case "i64le" -> run(adds, args[1], Funnels.longFunnel(), Long::valueOf);
            case "i32le" -> run(adds, args[1], Funnels.integerFunnel(), Integer::valueOf);
            case "raw" -> run(adds, args[1], Funnels.byteArrayFunnel(), line -> line.getBytes(UTF_8));
            default -> throw new IllegalArgumentException(args[2]);
        }
    }

    static <T> void run(boolean adds, String path, Funnel<T> funnel, Function<String, T> key) throws IOException {
        BloomFilter<T> filter;
        try (var in = new BufferedInputStream(new FileInputStream(path))) {
            filter = BloomFilter.readFrom(in, funnel);
        }
        var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines();
        if (adds) {
            lines.map(key).forEach(filter::put);
            try (var out = new BufferedOutputStream(new FileOutputStream(path))) {
                filter.writeTo(out);
            }
        } else {
            try (var out = new PrintWriter(System.out, false, UTF_8)) {
                lines.filter(line -> filter.mightContain(key.apply(line))).forEach(out::println);
            }
        }
    }

    static void race(int count, long capacity, String prefix) throws IOException {
        String[] members = new String[count], others = new String[count];
        for (int i = 0; i < count; i++) members[i] = prefix + i;
        for (int i = 0; i < count; i++) others[i] = prefix + (count + i);
        // The first laps let the compiler finish.
        for (int lap = 0; lap < 20; lap++) lap(members, others, Math.min(count, 100_000), capacity / 10 + 1);
        System.gc();
        System.out.println(lap(members, others, count, capacity));
    }

    static String lap(String[] members, String[] others, int count, long capacity) throws IOException {
        BloomFilter<CharSequence> filter = BloomFilter.create(Funnels.stringFunnel(UTF_8), capacity, 0.01);
        String line = time(members, count, filter::put)
                + time(members, count, filter::mightContain)
                + time(others, count, filter::mightContain);
        var checked = new CheckedOutputStream(OutputStream.nullOutputStream(), new CRC32());
        try (var out = new BufferedOutputStream(checked)) {
            filter.writeTo(out);
        }
        return line + checked.getChecksum().getValue();
    }

    static String time(String[] keys, int count, Predicate<String> call) {
        long yes = 0, start = System.nanoTime();
        for (int i = 0; i < count; i++) if (call.test(keys[i])) yes++;
        return (System.nanoTime() - start) + " " + yes + " ";
    }
}
