import java.io.IOException;

/** STOMP 1.2. Persistent messages have a receipt and an ACK each; the others have neither. */
final class StompClient extends SocketClient {
    private final byte[] sendHeaders;
    private final StringBuilder line = new StringBuilder();
    private String ack;
    private int contentLength;

    StompClient(Job job, String url) throws IOException {
        super(job, url);
        sendHeaders = bytes("SEND\ndestination:/queue/" + job.name() + "\ncontent-length:" + job.pattern.length
                + (persistent ? "\npersistent:true\nreceipt:sent" : "") + "\n\n");
        write(bytes("CONNECT\naccept-version:1.2\nhost:localhost\n\n\0"));
        expect("CONNECTED");
    }

    public void produce() {}

    public void send(byte[] body, int sequence) throws IOException {
        write(sendHeaders, body, bytes(0));
        if (persistent) expect("RECEIPT");
    }

    void subscribe() throws IOException {
        write(bytes("SUBSCRIBE\nid:1\nreceipt:subscribed\ndestination:/queue/" + job.name()
                + (persistent ? "\nack:client-individual" : "") + "\n\n\0"));
        expect("RECEIPT");
    }

    void receive(byte[] body) throws IOException {
        expect("MESSAGE");
        Job.require(contentLength == body.length, "a body has the wrong size");
        in.readFully(body);
        if (persistent) write(bytes("ACK\nid:" + ack + "\n\n\0"));
    }

    void sayGoodbye() throws IOException {
        write(bytes("DISCONNECT\n\n\0"));
    }

    /** Reads a frame up to its body. */
    private void expect(String command) throws IOException {
        String found;
        do found = readLine(); while (found.isEmpty());
        for (String header; !(header = readLine()).isEmpty(); ) {
            if (header.startsWith("content-length:")) contentLength = Integer.parseInt(header.substring(15));
            else if (header.startsWith("ack:")) ack = header.substring(4);
            else if (header.startsWith("message:")) found += " " + header;
        }
        if (!found.equals(command)) throw new IOException("expected " + command + ", found " + found);
    }

    private String readLine() throws IOException {
        line.setLength(0);
        for (int next; (next = in.readUnsignedByte()) != '\n'; ) {
            if (next != 0) line.append((char) next); // a NUL ended the last frame
        }
        return line.toString();
    }
}
