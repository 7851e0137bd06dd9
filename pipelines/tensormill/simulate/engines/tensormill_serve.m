function tensormill_serve(request_path, reply_path)
  % Answers tensormill's calls until the request pipe closes. Everything on the pipes is a double.
  %
  % Request: length, seed (or -1), nargout, number of values, then the function's name and its arguments, each as
  %   0, ndims, dims, elements | 1, length, characters | 2, length, field names a line, count, fields
  % Reply: 0, length, then each result as ndims, dims, elements | 1, length, the message, NUL, the stack
  mlock();
  crash_dumps_octave_core(false);
  requests = fopen(request_path, "r");
  replies = fopen(reply_path, "w");
  reply = [0; 0];
  while true
    % A model that runs fclose("all") closes these too.
    if !strcmp(fopen(replies), reply_path)
      requests = fopen(request_path, "r");
      replies = fopen(reply_path, "w");
    end
    fwrite(replies, reply, "double");
    fflush(replies);
    count = fread(requests, 1, "double");
    if isempty(count)
      return;
    end
    frame = fread(requests, count, "double");
    try
      reply = answer(frame);
    catch problem
      reply = complaint(problem);
    end
  end
end

function reply = answer(frame)
  if frame(1) >= 0
    % Each has a state of its own. The second number keeps their streams apart.
    rand("state", [frame(1), 1]);
    randn("state", [frame(1), 2]);
    rande("state", [frame(1), 3]);
    randg("state", [frame(1), 4]);
    randp("state", [frame(1), 5]);
  end
  values = decoded(frame);
  results = cell(1, frame(2));
  if isempty(results)
    feval(values{:});
  else
    [results{:}] = feval(values{:});
  end
  for k = 1:numel(results)
    result = results{k};
    if !isreal(result) || ischar(result)
      error("%s returned a %s%s, not real numbers", values{1}, repmat("complex ", 1, iscomplex(result)), class(result));
    end
    results{k} = [ndims(result); size(result)(:); full(double(result(:)))];
  end
  reply = vertcat(results{:});
  reply = [0; numel(reply); reply];
end

function values = decoded(frame)
  values = cell(1, frame(3));
  at = 4;
  for k = 1:numel(values)
    kind = frame(at);
    head = frame(at + 2:at + 1 + frame(at + 1))';
    at += 2 + numel(head);
    if kind == 0
      count = prod(head);
      values{k} = reshape(frame(at:at + count - 1), head);
      at += count;
    elseif kind == 1
      values{k} = char(head);
    else
      count = frame(at);
      values{k} = cell2struct(num2cell(frame(at + 1:at + count)), field_names(head), 1);
      at += 1 + count;
    end
  end
end

function names = field_names(codes)
  % Splitting is slow, and the names are nearly always those of the last call.
  persistent last_codes = [];
  persistent last_names = cell(0, 1);
  if numel(codes) != numel(last_codes) || any(codes(:) != last_codes(:))
    last_codes = codes;
    last_names = ostrsplit(char(codes), "\n")(:);
  end
  names = last_names;
end

function reply = complaint(problem)
  fflush(stdout);
  text = [problem.message, "\0"];
  for place = problem.stack(:)'
    if isempty(strfind(place.file, "tensormill_serve"))
      text = [text, sprintf("Octave: in %s at line %d of %s\n", place.name, place.line, place.file)];
    end
  end
  reply = [1; numel(text); double(text(:))];
end
