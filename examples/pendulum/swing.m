function result = swing(pendulum, number)
  % The period and top speed of a pendulum. Three samples go wrong on purpose, each in its own way.
  if number == 3
    error("swing:stuck", "the bearing is stuck");
  elseif number == 5
    while true
    end
  elseif number == 7
    exit(9);
  end
  g = 9.80665;
  half = sind(pendulum.amplitude / 2);
  result = [4 * sqrt(pendulum.arm / g) * ellipke(half ^ 2), 2 * half * sqrt(g * pendulum.arm)];
end
