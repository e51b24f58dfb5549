import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;

/**
 * The load generator. It reads a line of jobs, runs them side by side, and answers with one line of JSON.
 *
 * <p>A job is "key=value key=value", and " & " parts one from the next. The process outlives its jobs so that its own
 * JIT stays warm.
 */
public final class Load {
    public static void main(String[] args) throws IOException {
        Locale.setDefault(Locale.ROOT);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            try {
                System.out.println(runAll(line.split(" & ")));
            } catch (Exception e) {
                System.out.println("{\"error\":\"" + e.toString().replaceAll("[\"\\\\\\p{Cntrl}]", " ") + "\"}");
                break;
            }
        }
        System.exit(0);
    }

    private static List<String> runAll(String[] texts) throws Exception {
        List<FutureTask<String>> tasks = new ArrayList<>();
        for (String text : texts) tasks.add(new FutureTask<>(() -> run(new Job(text))));
        for (FutureTask<String> task : tasks) new Thread(task).start();
        List<String> answers = new ArrayList<>();
        for (FutureTask<String> task : tasks) answers.add(task.get());
        return answers;
    }

    private static String run(Job job) throws Exception {
        Map<String, Number> figures = switch (job.text("mode", "stream")) {
            case "stream" -> new Stream(job).run();
            case "request" -> RequestReply.run(job);
            case "first" -> FirstMessage.run(job);
            default -> throw new IllegalArgumentException("unknown mode");
        };
        job.finish();
        return figures.entrySet().stream()
                .map(figure -> "\"" + figure.getKey() + "\":" + figure.getValue())
                .collect(Collectors.joining(",", "{", "}"));
    }
}
