import com.amazonaws.Request;
import com.amazonaws.handlers.RequestHandler2;
import java.net.URI;

/** S3DynamoDBLogStore has no setting for an endpoint, and its SDK reads none from the environment. */
public class ToEmulator extends RequestHandler2 {
    @Override
    public void beforeRequest(Request<?> request) {
        request.setEndpoint(URI.create(System.getenv("AWS_ENDPOINT_URL")));
    }
}
