import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicInteger;

/** MQTT 3.1.1 with a clean session. persistent=1 is QoS 1, with one message in flight; otherwise QoS 0. */
final class MqttClient extends SocketClient {
    private static final int CONNECT = 1, CONNACK = 2, PUBLISH = 3, PUBACK = 4, SUBSCRIBE = 8, SUBACK = 9;
    private static final int DISCONNECT = 14;
    private static final AtomicInteger CLIENTS = new AtomicInteger();

    private final byte[] topic;

    MqttClient(Job job, String url) throws IOException {
        super(job, url);
        topic = string(job.name());
        packet(CONNECT << 4, string("MQTT"), bytes(4, 2, 0, 0), string("bench" + CLIENTS.incrementAndGet()));
        Job.require(in.readNBytes(expect(CONNACK))[1] == 0, "the connection was refused");
    }

    public void produce() {}

    public void send(byte[] body, int sequence) throws IOException {
        if (persistent) {
            int id = sequence % 65535 + 1;
            packet(PUBLISH << 4 | 2, topic, bytes(id >> 8, id), body);
            in.skipNBytes(expect(PUBACK));
        } else {
            packet(PUBLISH << 4, topic, body);
        }
    }

    void subscribe() throws IOException {
        int qos = persistent ? 1 : 0;
        packet(SUBSCRIBE << 4 | 2, bytes(0, 1), topic, bytes(qos));
        Job.require(in.readNBytes(expect(SUBACK))[2] == qos, "the subscription was refused");
    }

    void receive(byte[] body) throws IOException {
        int size = expect(PUBLISH);
        Job.require(size == topic.length + (persistent ? 2 : 0) + body.length, "a message has the wrong size or QoS");
        in.skipNBytes(topic.length);
        byte[] id = in.readNBytes(persistent ? 2 : 0);
        in.readFully(body);
        if (persistent) packet(PUBACK << 4, id);
    }

    void sayGoodbye() throws IOException {
        packet(DISCONNECT << 4);
    }

    private void packet(int first, byte[]... parts) throws IOException {
        int size = 0;
        for (byte[] part : parts) size += part.length;
        ByteArrayOutputStream packet = new ByteArrayOutputStream(size + 5);
        packet.write(first);
        for (; size > 127; size >>= 7) packet.write(size & 127 | 128);
        packet.write(size);
        for (byte[] part : parts) packet.write(part);
        write(packet.toByteArray());
    }

    /** Returns how many bytes of the packet are left. */
    private int expect(int type) throws IOException {
        int found = in.readUnsignedByte() >> 4;
        if (found != type) throw new IOException("expected a packet of type " + type + ", found " + found);
        int size = 0;
        for (int shift = 0, next = 128; next > 127; shift += 7) size |= ((next = in.readUnsignedByte()) & 127) << shift;
        return size;
    }

    private static byte[] string(String text) {
        return bytes("\0" + (char) text.length() + text);
    }
}
