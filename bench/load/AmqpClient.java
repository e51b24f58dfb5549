import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.UUID;

/**
 * AMQP 1.0 with one link, for messages that fit one frame. Persistent ones are durable and sent unsettled, one at a
 * time; the others are settled by their sender. The consumer accepts each, and renews a credit of 1,000 at half.
 */
final class AmqpClient extends SocketClient {
    private static final int OPEN = 0x10, BEGIN = 0x11, ATTACH = 0x12, FLOW = 0x13, TRANSFER = 0x14, DISPOSITION = 0x15;
    private static final int DETACH = 0x16, CLOSE = 0x18, ACCEPTED = 0x24, SOURCE = 0x28, TARGET = 0x29;
    private static final int SASL_MECHANISMS = 0x40, SASL_INIT = 0x41, SASL_OUTCOME = 0x44, HEADER = 0x70, DATA = 0x75;
    private static final int CREDIT = 1000;
    private static final byte[] NULL = bytes(0x40), TRUE = bytes(0x41), FALSE = bytes(0x42);
    private static final byte[] WINDOW = uint(Integer.MAX_VALUE), ZERO = uint(0);

    private final ByteBuffer frame = ByteBuffer.allocate(1 << 17);
    private final int[] fields = new int[7];
    private int deliveries;
    private int deliveryLimit;

    AmqpClient(Job job, String url) throws IOException {
        super(job, url);
        greet(3);
        expect(SASL_MECHANISMS);
        say(list(SASL_INIT, sized(0xA3, "ANONYMOUS")));
        expect(SASL_OUTCOME);
        greet(0);
        say(list(OPEN, sized(0xA1, UUID.randomUUID().toString()), NULL, uint(frame.capacity())));
        say(list(BEGIN, NULL, ZERO, WINDOW, WINDOW));
        expect(BEGIN);
    }

    public void produce() throws IOException {
        attach(FALSE, list(SOURCE), list(TARGET, sized(0xA1, job.name())));
    }

    public void send(byte[] body, int sequence) throws IOException {
        while (deliveries == deliveryLimit) expect(FLOW);
        byte[] tag = ByteBuffer.allocate(6).put(bytes(0xA0, 4)).putInt(deliveries).array();
        byte[] data = ByteBuffer.allocate(8).put(bytes(0, 0x53, DATA, 0xB0)).putInt(body.length).array();
        byte[] transfer = list(TRANSFER, ZERO, uint(deliveries++), tag, ZERO, persistent ? FALSE : TRUE);
        say(transfer, list(HEADER, persistent ? TRUE : FALSE), data, body);
        if (persistent) {
            expect(DISPOSITION);
            Job.require(fields[4] == ACCEPTED, "a message was not accepted");
        }
    }

    void subscribe() throws IOException {
        attach(TRUE, list(SOURCE, sized(0xA1, job.name())), list(TARGET));
        giveCredit();
    }

    void receive(byte[] body) throws IOException {
        expect(TRANSFER);
        frame.get(frame.limit() - body.length, body);
        say(list(DISPOSITION, TRUE, uint(fields[1]), NULL, TRUE, list(ACCEPTED)));
        if (++deliveries % (CREDIT / 2) == 0) giveCredit();
    }

    void sayGoodbye() throws IOException {
        say(list(CLOSE));
    }

    private void greet(int layer) throws IOException {
        write(bytes("AMQP"), bytes(layer, 1, 0, 0));
        in.skipNBytes(8);
    }

    private void attach(byte[] receives, byte[] source, byte[] target) throws IOException {
        say(list(ATTACH, sized(0xA1, "link"), ZERO, receives, NULL, NULL, source, target, NULL, NULL, ZERO));
        expect(ATTACH);
    }

    private void giveCredit() throws IOException {
        say(list(FLOW, uint(deliveries), WINDOW, ZERO, WINDOW, ZERO, uint(deliveries), uint(CREDIT)));
    }

    private void say(byte[]... parts) throws IOException {
        int size = 8;
        for (byte[] part : parts) size += part.length;
        ByteBuffer whole = ByteBuffer.allocate(size).putInt(size).put(bytes(2, parts[0][2] == SASL_INIT ? 1 : 0, 0, 0));
        for (byte[] part : parts) whole.put(part);
        write(whole.array());
    }

    /** Reads frames up to one of this kind, and notes the credit that they give. */
    private void expect(int wanted) throws IOException {
        for (int code = -1; code != wanted; ) {
            int size = in.readInt() - 4;
            in.readFully(frame.array(), 0, size);
            if (size == 4) continue;
            code = frame.limit(size).position(6).get();
            if (code >= DETACH && code <= CLOSE) {
                throw new IOException(new String(frame.array(), 0, size, StandardCharsets.ISO_8859_1));
            }
            if (code >= FLOW && code <= DISPOSITION) readFields();
            if (code == FLOW) deliveryLimit = fields[5] + fields[6];
        }
    }

    /** The first fields of a list: a number as itself, a described value as its code, and anything else as 0. */
    private void readFields() {
        int count = frame.get() == (byte) 0xD0 ? (int) frame.getLong() : frame.getShort() & 0xFF;
        for (int i = 0; i < Math.min(count, fields.length); i++) {
            int code = frame.get() & 0xFF;
            fields[i] = switch (code) {
                case 0x00 -> frame.getShort() & 0xFF;
                case 0x52, 0xA0 -> frame.get() & 0xFF;
                case 0x70 -> frame.getInt();
                default -> 0;
            };
            if (code == 0) return;
            if (code == 0xA0) frame.position(frame.position() + fields[i]);
        }
    }

    private static byte[] list(int descriptor, byte[]... members) {
        ByteArrayOutputStream whole = new ByteArrayOutputStream();
        whole.writeBytes(bytes(0, 0x53, descriptor, 0xC0, 0, members.length));
        for (byte[] member : members) whole.writeBytes(member);
        byte[] made = whole.toByteArray();
        made[4] = (byte) (made.length - 5);
        return made;
    }

    private static byte[] uint(int number) {
        return ByteBuffer.allocate(5).put((byte) 0x70).putInt(number).array();
    }

    private static byte[] sized(int code, String text) {
        return ByteBuffer.allocate(2 + text.length()).put(bytes(code, text.length())).put(bytes(text)).array();
    }
}
