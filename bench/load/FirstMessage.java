import java.io.IOException;
import java.net.Socket;
import java.net.URI;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Waits for a port to open, then has one message confirmed and takes it back. */
final class FirstMessage {
    static Map<String, Number> run(Job job) throws Exception {
        URI uri = URI.create(job.url());
        for (long deadline = job.deadline(); ; Thread.sleep(5)) {
            try {
                new Socket(uri.getHost(), uri.getPort()).close();
                break;
            } catch (IOException e) {
                if (System.nanoTime() > deadline) throw e;
            }
        }
        Client client = job.connect(job.url());
        client.produce();
        client.send(job.pattern, 0);
        long confirmed = System.currentTimeMillis();
        if (client instanceof JmsClient) { // an MQTT topic keeps nothing to take back
            Semaphore arrived = new Semaphore(0);
            client.consume(0, body -> arrived.release());
            Job.require(arrived.tryAcquire(Job.PATIENCE_MS, TimeUnit.MILLISECONDS), "message lost");
        }
        return Map.of("confirmed_ms", confirmed);
    }
}
