import java.util.HashMap;
import java.util.Map;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;

/** One request at a time to an echo service on a second connection. */
final class RequestReply {
    static Map<String, Number> run(Job job) throws Exception {
        serve(job, (JmsClient) job.connect(job.url()));
        JmsClient client = (JmsClient) job.connect(job.url());
        Destination inbox = client.session.createQueue(job.name() + ".replies");
        MessageConsumer replies = client.session.createConsumer(inbox);
        MessageProducer requester = client.producer(client.destination);
        Latencies latencies = new Latencies();
        int n = 0;
        long start = System.nanoTime();
        for (long deadline = job.deadline(); System.nanoTime() < deadline; n++) {
            String id = Integer.toString(n);
            Message request = client.message(job.pattern);
            request.setJMSReplyTo(inbox);
            request.setJMSCorrelationID(id);
            long before = System.nanoTime();
            requester.send(request);
            Message reply = replies.receive(Job.PATIENCE_MS);
            latencies.add(System.nanoTime() - before);
            Job.require(reply != null && id.equals(reply.getJMSCorrelationID()), "missing or wrong reply");
        }
        double seconds = (System.nanoTime() - start) / 1e9;
        Map<String, Number> figures = new HashMap<>(Map.of("messages", n, "seconds", seconds));
        Job.require(replies.receive(100) == null, "duplicate reply");
        figures.putAll(latencies.figures());
        return figures;
    }

    private static void serve(Job job, JmsClient server) throws JMSException {
        MessageProducer replier = server.producer(null);
        server.session.createConsumer(server.destination).setMessageListener(request -> {
            try {
                Message reply = server.message(job.pattern);
                reply.setJMSCorrelationID(request.getJMSCorrelationID());
                replier.send(request.getJMSReplyTo(), reply);
            } catch (JMSException e) {
                job.fail(e);
            }
        });
    }
}
