import java.util.Arrays;
import java.util.Map;

/** Every sample is kept, so the percentiles are exact. */
final class Latencies {
    private long[] nanos = new long[1 << 16];
    private int count;

    synchronized void add(long sample) {
        if (count == nanos.length) nanos = Arrays.copyOf(nanos, 2 * count);
        nanos[count++] = sample;
    }

    synchronized Map<String, Number> figures() {
        if (count == 0) return Map.of();
        Arrays.sort(nanos, 0, count);
        return Map.of("p50 us", at(0.5), "p99 us", at(0.99), "max us", nanos[count - 1] / 1e3);
    }

    private double at(double share) {
        return nanos[(int) (count * share)] / 1e3;
    }
}
