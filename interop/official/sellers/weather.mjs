// The default price and the response of the weather routes.
export const DEFAULT_PRICE_USD = "0.001";

export const getWeather = (city = "Lisbon") => ({ city, temperatureC: 21, sky: "clear" });
export const handleWeather = (req, res) => res.json(getWeather(req.query.city));
