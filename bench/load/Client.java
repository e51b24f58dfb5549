import java.util.function.Consumer;

/** One connection, which either produces or consumes. A persistent send returns once it is confirmed. */
interface Client {
    void produce() throws Exception;

    void send(byte[] body, int sequence) throws Exception;

    /** Returns once the broker knows of the consumer. The listener must not keep the array. */
    void consume(int number, Consumer<byte[]> listener) throws Exception;

    void close() throws Exception;
}
