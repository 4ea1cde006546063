import Foundation

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

/// HTTP through `URLSession`, which brings the platform's TLS, its proxies and App Transport Security.
struct HTTPClient: LoadHandler {
  func matches(_ url: String) -> Bool { true }

  func fetch(_ request: LoadRequest) throws {
    guard let url = URL(string: request.url) else { throw SerinError(kind: .io, message: "this is not a valid URL") }
    var asked = URLRequest(url: url, timeoutInterval: request.timeout)
    asked.allHTTPHeaderFields = request.headers
    let transfer = Transfer(request)
    let session = URLSession(configuration: .ephemeral, delegate: transfer, delegateQueue: nil)
    let task = session.dataTask(with: asked)
    task.resume()
    while transfer.ended.wait(timeout: .now() + .milliseconds(50)) == .timedOut {
      if request.isCancelled { task.cancel() }
    }
    session.finishTasksAndInvalidate()
    try transfer.outcome?.get()
  }
}

/// The session calls it on one queue, and `ended` hands its outcome over.
private final class Transfer: NSObject, URLSessionDataDelegate, @unchecked Sendable {
  let ended = DispatchSemaphore(value: 0)
  /// Set by a redirect or a failure, after which nothing that arrives matters.
  var outcome: Result<Void, Error>?
  private let request: LoadRequest

  init(_ request: LoadRequest) {
    self.request = request
  }

  // Serin follows redirects itself, and decides which of them the headers may follow.
  func urlSession(
    _ session: URLSession, task: URLSessionTask, willPerformHTTPRedirection response: HTTPURLResponse,
    newRequest: URLRequest, completionHandler: @escaping @Sendable (URLRequest?) -> Void
  ) {
    if let location = response.value(forHTTPHeaderField: "Location") {
      outcome = Result { try request.redirect(to: location) }
    }
    completionHandler(nil)
  }

  func urlSession(
    _ session: URLSession, dataTask: URLSessionDataTask, didReceive response: URLResponse,
    completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
  ) {
    let http = response as? HTTPURLResponse
    // The length of a compressed answer is not that of the file.
    if response.expectedContentLength >= 0 && http?.value(forHTTPHeaderField: "Content-Encoding") == nil {
      try? request.setSize(UInt64(response.expectedContentLength))
    }
    completionHandler(.allow)
  }

  func urlSession(_ session: URLSession, dataTask: URLSessionDataTask, didReceive data: Data) {
    guard outcome == nil else { return }
    do {
      try request.write(data)
    } catch {
      outcome = .failure(error)
      dataTask.cancel()
    }
  }

  func urlSession(_ session: URLSession, task: URLSessionTask, didCompleteWithError error: Error?) {
    let status = (task.response as? HTTPURLResponse)?.statusCode ?? 200
    if outcome == nil, let problem = status / 100 == 2 ? error?.localizedDescription : "HTTP \(status)" {
      outcome = .failure(SerinError(kind: .io, message: problem))
    }
    ended.signal()
  }
}
